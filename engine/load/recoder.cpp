#include "load/recoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/buffer.h"

namespace plumb {
namespace {

Finding unstorable(const Tensor& tensor, const TensorType& type, Range rows) {
  return failure(
      Code::non_finite_weights,
      fmt::format("{} holds NaN, infinity, or a value too large for {}", tensor.name, type.name),
      {{"file", tensor.source->name()},
       {"tensor", tensor.name},
       {"first_row", rows.begin},
       {"last_row", rows.end - 1}},
      "convert to bf16 or f32; if that fails too, download the model again");
}

Status recode(const Tensor& tensor, Range rows, const TensorType& type, uint64_t interleave,
              std::byte* out) {
  std::vector<std::byte> stored;
  TRY(resize_buffer(stored, tensor.row_bytes() * rows.size()));
  TRY(tensor.read_rows(rows, stored));
  std::vector<float> values(tensor.columns);
  for (uint64_t row = 0; row < rows.size(); ++row) {
    const std::byte* from = &stored[row * tensor.row_bytes()];
    const uint64_t place = interleave != 0 ? interleaved_place(row, interleave) : row;
    std::byte* to = out + place * type.bytes_for(tensor.columns);
    decode(*tensor.type, from, values);
    if (!type.coding->encode(values, to)) return unstorable(tensor, type, rows);
    // For the same type, encoding was only a check. Copy, since requantizing could lose more.
    if (&type == tensor.type) std::copy_n(from, tensor.row_bytes(), to);
  }
  return {};
}

}  // namespace

Status Recoder::write(const Tensor& tensor, const TensorType& type, uint64_t interleave,
                      ByteSink& out) {
  constexpr uint64_t elements_per_task = 1 << 16;
  const uint64_t task_rows =
      round_up(divide_up(elements_per_task, tensor.columns), std::max<uint64_t>(interleave, 1));
  const uint64_t batch_rows = task_rows * 8 * pool_.threads();
  const uint64_t row_bytes = type.bytes_for(tensor.columns);
  for (uint64_t first = 0; first < tensor.rows; first += batch_rows) {
    const uint64_t rows = std::min(batch_rows, tensor.rows - first);
    TRY(resize_buffer(encoded_, rows * row_bytes));
    TRY(pool_.try_run(divide_up(rows, task_rows), [&](size_t task, size_t) {
      const uint64_t begin = task * task_rows;
      return recode(tensor, {first + begin, first + std::min(begin + task_rows, rows)}, type,
                    interleave, &encoded_[begin * row_bytes]);
    }));
    // Piece by piece, since only a write that is all zeros can become a hole.
    for (uint64_t row = 0; row < rows; row += task_rows) {
      TRY(out.write(std::span(encoded_).subspan(row * row_bytes,
                                                std::min(task_rows, rows - row) * row_bytes)));
    }
    done_bytes_ += rows * tensor.row_bytes();
    progress_("writing", done_bytes_, total_bytes_);
  }
  return {};
}

}  // namespace plumb

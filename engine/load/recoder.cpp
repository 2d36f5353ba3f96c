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

Status recode(const Tensor& tensor, Range rows, const TensorType& type, std::byte* out) {
  // Only seeded codes come in a type without an encoder, and already have it.
  if (!type.writable())
    return tensor.read_rows(rows, {out, static_cast<size_t>(rows.size() * tensor.row_bytes())});
  std::vector<std::byte> stored;
  TRY(resize_buffer(stored, tensor.row_bytes() * rows.size()));
  TRY(tensor.read_rows(rows, stored));
  std::vector<float> values(tensor.columns);
  for (uint64_t row = 0; row < rows.size(); ++row) {
    const std::byte* from = &stored[row * tensor.row_bytes()];
    std::byte* to = out + row * type.bytes_for(tensor.columns);
    tensor.decode_row(from, values);
    if (!type.coding->encode(values, to)) return unstorable(tensor, type, rows);
    // For the same type, encoding was only a check. Copy, since requantizing could lose more.
    if (&type == tensor.type && tensor.scale_columns == 0)
      std::copy_n(from, tensor.row_bytes(), to);
  }
  return {};
}

struct PlacedRows {
  const Tensor* tensor;
  StoredRun run;
};

// In the file's order, and in pieces of at most `most_rows`.
std::vector<PlacedRows> placed_rows(std::span<const Tensor> tensors,
                                    std::span<const FusedTensor::Place> places,
                                    uint64_t most_rows) {
  std::vector<PlacedRows> all;
  for (size_t i = 0; i < tensors.size(); ++i) {
    for (const auto& [rows, place] : stored_runs(places[i].order, {0, tensors[i].rows})) {
      for (uint64_t row = rows.begin; row < rows.end; row += most_rows) {
        all.push_back({&tensors[i],
                       {{row, std::min(row + most_rows, rows.end)},
                        places[i].first_row + place + row - rows.begin}});
      }
    }
  }
  std::ranges::sort(all, {}, [](const PlacedRows& each) { return each.run.place; });
  return all;
}

}  // namespace

Status Recoder::write(std::span<const Tensor> tensors, std::span<const FusedTensor::Place> places,
                      const TensorType& type, ByteSink& out) {
  constexpr uint64_t elements_per_task = 1 << 16;
  const uint64_t columns = tensors.front().columns;
  const uint64_t task_rows = divide_up(elements_per_task, columns);
  const uint64_t batch_rows = task_rows * 8 * pool_.threads();
  const uint64_t row_bytes = type.bytes_for(columns);
  const std::vector<PlacedRows> all = placed_rows(tensors, places, task_rows);
  for (auto first = all.begin(); first != all.end();) {
    const uint64_t first_row = first->run.place;
    const std::span batch(first, std::find_if(first, all.end(), [&](const PlacedRows& each) {
                            return each.run.place >= first_row + batch_rows;
                          }));
    const uint64_t rows = batch.back().run.place + batch.back().run.rows.size() - first_row;
    TRY(resize_buffer(encoded_, rows * row_bytes));
    TRY(pool_.try_run(batch.size(), [&](size_t task, size_t) {
      const auto& [tensor, run] = batch[task];
      return recode(*tensor, run.rows, type, &encoded_[(run.place - first_row) * row_bytes]);
    }));
    // Piece by piece, since only a write that is all zeros can become a hole.
    for (uint64_t row = 0; row < rows; row += task_rows) {
      TRY(out.write(std::span(encoded_).subspan(row * row_bytes,
                                                std::min(task_rows, rows - row) * row_bytes)));
    }
    for (const auto& [tensor, run] : batch) done_bytes_ += run.rows.size() * tensor->row_bytes();
    progress_("writing", done_bytes_, total_bytes_);
    first += std::ssize(batch);
  }
  return {};
}

}  // namespace plumb

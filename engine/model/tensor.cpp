#include "model/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/buffer.h"

namespace plumb {

std::vector<StoredRun> stored_runs(const RowOrder& order, Range rows) {
  if (order.is_plain()) return {{rows, rows.begin}};
  std::vector<StoredRun> runs;
  for (uint64_t row = rows.begin; row < rows.end; ++row) {
    const uint64_t place = order.place(row);
    if (runs.empty() || runs.back().place + runs.back().rows.size() != place)
      runs.push_back({{row, row}, place});
    ++runs.back().rows.end;
  }
  return runs;
}

bool Tensor::has_runnable_scales() const {
  if (scale_columns == 0 || scale_columns == columns) return true;
  return scale_columns < columns && scale_columns % 32 == 0 && !type->quantized();
}

void Tensor::decode_row(const std::byte* row, std::span<float> out) const {
  decode(*type, row, out);
  for (uint64_t i = 0; i < row_scales(); ++i) {
    float scale = 0;
    std::memcpy(&scale, row + type->bytes_for(columns) + i * sizeof(scale), sizeof(scale));
    const uint64_t first = i * scale_columns;
    for (float& value : out.subspan(first, std::min(scale_columns, columns - first)))
      value *= scale;
  }
}

Status Tensor::read_rows(Range wanted, std::span<std::byte> out) const {
  const uint64_t width = row_bytes();
  const std::vector<StoredRun> runs = stored_runs(order, wanted);
  const auto part_for = [&](const StoredRun& run) {
    return out.subspan((run.rows.begin - wanted.begin) * width, run.rows.size() * width);
  };
  if (runs.size() <= 1 || 2 * runs.size() <= wanted.size()) {
    for (const StoredRun& run : runs)
      TRY(source->read_at(offset + run.place * width, part_for(run)));
    return {};
  }
  // Scattered single rows are cheaper to pick from one read.
  const auto [first, last] = std::ranges::minmax(runs, {}, &StoredRun::place);
  std::vector<std::byte> stored;
  TRY(resize_buffer(stored, (last.place + last.rows.size() - first.place) * width));
  TRY(source->read_at(offset + first.place * width, stored));
  for (const StoredRun& run : runs) {
    const std::span<std::byte> part = part_for(run);
    std::copy_n(&stored[(run.place - first.place) * width], part.size(), part.begin());
  }
  return {};
}

Result<std::vector<float>> Tensor::read_floats(Range wanted) const {
  std::vector<std::byte> stored;
  TRY(resize_buffer(stored, wanted.size() * row_bytes()));
  TRY(read_rows(wanted, stored));
  std::vector<float> values;
  TRY(resize_buffer(values, wanted.size() * columns));
  for (uint64_t row = 0; row < wanted.size() && columns != 0; ++row)
    decode_row(&stored[row * row_bytes()], std::span(values).subspan(row * columns, columns));
  return values;
}

}  // namespace plumb

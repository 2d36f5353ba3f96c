#include "model/tensor.h"

#include <algorithm>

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
  decode(*type, stored.data(), values);
  return values;
}

}  // namespace plumb

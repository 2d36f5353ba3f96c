#include "model/tensor.h"

#include <algorithm>

namespace plumb {

Status Tensor::read_rows(Range wanted, std::span<std::byte> out) const {
  const uint64_t width = row_bytes();
  if (interleaved_rows == 0) {
    return source->read_at(offset + wanted.begin * width, out.first(wanted.size() * width));
  }
  const uint64_t first = wanted.begin - wanted.begin % interleaved_rows;
  std::vector<std::byte> runs((round_up(wanted.end, interleaved_rows) - first) * width);
  TRY(source->read_at(offset + first * width, runs));
  for (uint64_t row = wanted.begin; row < wanted.end; ++row) {
    std::copy_n(&runs[(interleaved_place(row, interleaved_rows) - first) * width], width,
                &out[(row - wanted.begin) * width]);
  }
  return {};
}

Result<std::vector<float>> Tensor::read_floats(Range wanted) const {
  std::vector<std::byte> stored(wanted.size() * row_bytes());
  TRY(read_rows(wanted, stored));
  std::vector<float> values(wanted.size() * columns);
  decode(*type, stored.data(), values);
  return values;
}

}  // namespace plumb

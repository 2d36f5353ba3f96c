#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "base/sizes.h"
#include "quant/tensor_type.h"

namespace plumb {

// Weights of a runnable type, not yet read. A norm is one row; a bias is one column.
struct Tensor {
  std::string name;
  const TensorType* type = nullptr;
  uint64_t columns = 0;
  uint64_t rows = 0;
  SourcePtr source;
  uint64_t offset = 0;

  // If not 0, the file stores each run of this many rows with its halves interleaved. Reading
  // undoes that, so that a model gives the same bits from every format.
  uint64_t interleaved_rows = 0;

  uint64_t row_bytes() const { return type->bytes_for(columns); }
  uint64_t bytes() const { return rows * row_bytes(); }

  Status read_rows(Range wanted, std::span<std::byte> out) const;
  Result<std::vector<float>> read_floats(Range wanted) const;
  Result<std::vector<float>> read_floats() const { return read_floats({0, rows}); }
};

// An F32 view of `tensor` + 1, as for Gemma's norms, computed on reading. For small tensors.
Tensor plus_one(const Tensor& tensor);

// Where a file that interleaves runs of `run` rows keeps `row`.
constexpr uint64_t interleaved_place(uint64_t row, uint64_t run) {
  const uint64_t within = row % run;
  return row - within + within % (run / 2) * 2 + within / (run / 2);
}

}  // namespace plumb

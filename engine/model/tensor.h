#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "base/sizes.h"
#include "model/row_order.h"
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
  RowOrder order = {};  // Reading undoes it, so that a model gives the same bits from every format.

  uint64_t row_bytes() const { return type->bytes_for(columns); }
  uint64_t bytes() const { return rows * row_bytes(); }

  Status read_rows(Range wanted, std::span<std::byte> out) const;
  Result<std::vector<float>> read_floats(Range wanted) const;
  Result<std::vector<float>> read_floats() const { return read_floats({0, rows}); }
};

// Rows that a file keeps one after another, from `place` on.
struct StoredRun {
  Range rows;
  uint64_t place = 0;
};
std::vector<StoredRun> stored_runs(const RowOrder& order, Range rows);

}  // namespace plumb

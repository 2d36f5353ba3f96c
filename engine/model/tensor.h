#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "base/sizes.h"
#include "model/hadamard.h"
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
  // If not 0, each row's blocks are followed by an f32 for each so many columns, which multiplies
  // their values. In the row, scales go wherever their weights do: to a share, or to a worker.
  uint64_t scale_columns = 0;
  // If set, the values have it folded in, and a device applies it to the matrix's input.
  std::shared_ptr<const Hadamard> transform = {};

  uint64_t row_scales() const { return scale_columns == 0 ? 0 : divide_up(columns, scale_columns); }
  uint64_t row_bytes() const { return type->bytes_for(columns) + sizeof(float) * row_scales(); }
  uint64_t bytes() const { return rows * row_bytes(); }

  // Devices take a scale for each row, or in a float type one for each multiple of 32 columns.
  bool has_runnable_scales() const;

  void decode_row(const std::byte* row, std::span<float> out) const;  // With its scales.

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

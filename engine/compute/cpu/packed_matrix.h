#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/cpu/kernels.h"
#include "compute/device.h"
#include "platform/memory.h"
#include "platform/thread_pool.h"

namespace plumb::cpu {

// Rows of a matrix in the panels that a kernel set wants. The last panel is filled with zeros.
struct PackedMatrix final : Matrix {
  const TensorType* type = nullptr;
  MatrixKernels kernels{};
  size_t columns = 0;
  Range rows;
  Pages panels;
  std::vector<float> bias;  // For each of `rows`, or empty.

  size_t panel_count() const { return divide_up(rows.size(), panel_rows); }
  size_t panel_bytes() const { return panel_rows * type->bytes_for(columns); }

  // `row` counts from the start of the whole matrix.
  void decode_row(size_t row, std::span<float> out) const;
};

// Reads a few panels at a time straight into their place, so the weights are never held twice.
Result<std::unique_ptr<PackedMatrix>> pack_matrix(const Tensor& weights, const Tensor* bias,
                                                  Range rows, const KernelSet& kernels,
                                                  ThreadPool& pool);

inline const PackedMatrix& packed(const Matrix& matrix) {
  return static_cast<const PackedMatrix&>(matrix);
}

}  // namespace plumb::cpu

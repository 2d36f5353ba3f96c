#pragma once

#include <span>
#include <vector>

#include "model/tensor.h"

namespace plumb {

// Zeroes the weights below `smallest_operand`, in whole blocks of `type` as a file has them.
void floor_weights(const TensorType& type, std::span<std::byte> blocks);

// Rows of a matrix as a device packs them, with the floor under both parts.
struct FlooredRows {
  std::vector<std::byte> blocks;  // Row after row.
  std::vector<float> scales;      // Tensor::row_scales() for each row.

  Status read(const Tensor& weights, Range rows);
};

}  // namespace plumb

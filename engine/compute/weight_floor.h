#pragma once

#include <span>

#include "quant/tensor_type.h"

namespace plumb {

// Zeroes the weights below `smallest_operand`, in whole blocks of `type` as a file has them.
void floor_weights(const TensorType& type, std::span<std::byte> blocks);

}  // namespace plumb

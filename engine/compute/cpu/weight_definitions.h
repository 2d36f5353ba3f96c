#pragma once

#include <cmath>
#include <numeric>

#include "compute/cpu/definitions.h"

// The definitions for weights with more scales than IntegerBlock's one. Hadamard has its own.
namespace plumb::cpu::definition {

// With a Tensor's scale. A product in floats takes each weight so, and thus gives the bits of an
// F32 copy of the matrix. A product of integers takes its sum so, before the bias.
inline float scaled(float value, float scale) { return floored(value * scale); }

// For NVFP4: an exact integer product for each half of a block of activations, then one fma.
inline float accumulate_halves(float sum, const TensorType& type, const IntegerBlock& weights,
                               const ActivationBlock* x) {
  constexpr size_t size = IntegerBlock::group_size;
  for (size_t g = 0; g < type.block_elements / size; ++g) {
    const int8_t* codes = weights.codes + g * size;
    const int32_t dot = std::inner_product(codes, codes + size, x[g / 2].codes + g % 2 * size, 0);
    sum = std::fma(weights.group_scales[g] * x[g / 2].scale, static_cast<float>(dot), sum);
  }
  return sum;
}

}  // namespace plumb::cpu::definition

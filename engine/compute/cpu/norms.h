#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "compute/cpu/definitions.h"

namespace plumb::cpu {

inline void floor_all(const KernelSet& kernels, std::span<float> x) {
  const size_t whole = x.size() - x.size() % 16;
  kernels.floor(x.data(), whole, x.data());
  for (float& value : x.subspan(whole)) value = definition::floored(value);
}

// A last, partial block is filled with zeros. An overflow is NaN, so that it cannot pass for a
// norm of zero.
inline float sum_of_squares(const KernelSet& kernels, std::span<const float> x) {
  const size_t whole = x.size() - x.size() % ActivationBlock::size;
  float squares = kernels.sum_of_squares(x.data(), whole);
  if (whole != x.size()) {
    std::array<float, ActivationBlock::size> rest{};
    std::ranges::copy(x.subspan(whole), rest.begin());
    squares += kernels.sum_of_squares(rest.data(), rest.size());
  }
  return std::isinf(squares) ? NAN : squares;
}

// What the RMS norm multiplies `x` by.
inline float inverse_rms(const KernelSet& kernels, std::span<const float> x, float epsilon) {
  return 1 / std::sqrt(sum_of_squares(kernels, x) / static_cast<float>(x.size()) + epsilon);
}

// `weight` may be null.
inline void norm_in_place(const KernelSet& kernels, std::span<float> x, const float* weight,
                          float epsilon) {
  const float factor = inverse_rms(kernels, x, epsilon);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = (weight != nullptr ? x[i] * weight[i] : x[i]) * factor;
}

}  // namespace plumb::cpu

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

// An overflow is NaN, so that it cannot pass for a norm of zero.
inline float checked_squares(float squares) { return std::isinf(squares) ? NAN : squares; }

// A last, partial block is filled with zeros.
inline float sum_of_squares(const KernelSet& kernels, std::span<const float> x) {
  const size_t whole = x.size() - x.size() % ActivationBlock::size;
  float squares = kernels.sum_of_squares(x.data(), whole);
  if (whole != x.size()) {
    std::array<float, ActivationBlock::size> rest{};
    std::ranges::copy(x.subspan(whole), rest.begin());
    squares += kernels.sum_of_squares(rest.data(), rest.size());
  }
  return checked_squares(squares);
}

// What the RMS norm multiplies by.
inline float inverse_rms(float squares, size_t count, float epsilon) {
  return 1 / std::sqrt(checked_squares(squares) / static_cast<float>(count) + epsilon);
}
inline float inverse_rms(const KernelSet& kernels, std::span<const float> x, float epsilon) {
  return inverse_rms(sum_of_squares(kernels, x), x.size(), epsilon);
}

// `weight` may be null.
inline void norm_in_place(const KernelSet& kernels, std::span<float> x, const float* weight,
                          float epsilon) {
  const float factor = inverse_rms(kernels, x, epsilon);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = (weight != nullptr ? x[i] * weight[i] : x[i]) * factor;
}

}  // namespace plumb::cpu

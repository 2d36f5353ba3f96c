#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "compute/cpu/kernels.h"

namespace plumb::cpu {

// What the RMS norm multiplies `x` by. A last, partial block is filled with zeros.
inline float inverse_rms(const KernelSet& kernels, std::span<const float> x, float epsilon) {
  std::array<float, ActivationBlock::size> rest{};
  const size_t whole = x.size() - x.size() % rest.size();
  float squares = kernels.sum_of_squares(x.data(), whole);
  if (whole != x.size()) {
    std::ranges::copy(x.subspan(whole), rest.begin());
    squares += kernels.sum_of_squares(rest.data(), rest.size());
  }
  if (std::isinf(squares)) return NAN;  // An overflow must not pass for a norm of zero.
  return 1 / std::sqrt(squares / static_cast<float>(x.size()) + epsilon);
}

}  // namespace plumb::cpu

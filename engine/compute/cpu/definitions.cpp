#include "compute/cpu/definitions.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "compute/cpu/constants.h"

// Baseline x86-64 reaches fma through a call to libm, which is ten times slower for the same bits.
// The sanitizers' run time is not ready when the loader chooses between the clones.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(PLUMB_SANITIZED)
#define WITH_HARDWARE_FMA __attribute__((target_clones("fma", "default")))
#else
#define WITH_HARDWARE_FMA
#endif

namespace plumb::cpu::definition {
namespace {

WITH_HARDWARE_FMA void fused_sums(float* sums, const float* matrix, const float* x, size_t count) {
  float held[16];
  std::copy_n(sums, 16, held);
  for (size_t i = 0; i < count; ++i) {
    for (size_t lane = 0; lane < 16; ++lane) {
      held[lane] = __builtin_fmaf(matrix[16 * i + lane], x[i], held[lane]);
    }
  }
  std::copy_n(held, 16, sums);
}

}  // namespace

float exp(float x) {
  if (x < exp_lowest) return 0;
  if (x > exp_highest) x = exp_highest;
  // x = n ln 2 + r, so exp(x) = 2^n exp(r).
  const float shifted = std::fma(x, log2_e, rounding_shift);
  const float n = shifted - rounding_shift;
  const float r = std::fma(n, -ln2_low, std::fma(n, -ln2_high, x));
  float series = exp_series[0];
  for (size_t i = 1; i < std::size(exp_series); ++i) series = std::fma(series, r, exp_series[i]);
  return series * std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23);
}

float swiglu(float gate, float up) { return gate / (1 + exp(0 - gate)) * up; }

float tree_sum(std::span<const float, 16> lanes) {
  std::array<float, 16> sums{};
  std::copy(lanes.begin(), lanes.end(), sums.begin());
  for (size_t apart = 8; apart >= 1; apart /= 2) {
    for (size_t i = 0; i < apart; ++i) sums[i] += sums[i + apart];
  }
  return sums[0];
}

float sum_of_squares(std::span<const float> x) {
  float total = 0;
  for (size_t block = 0; block < x.size(); block += 32) {
    std::array<float, 16> lanes{};
    for (size_t i = 0; i < 16; ++i) {
      const float low = x[block + i];
      const float high = x[block + 16 + i];
      lanes[i] = std::fma(high, high, low * low);
    }
    total += tree_sum(lanes);
  }
  return total;
}

ActivationBlock quantize(std::span<const float, ActivationBlock::size> x, float factor) {
  int32_t largest_bits = 0;  // As integers, NaN ranks above every number.
  for (const float value : x) {
    largest_bits = std::max(largest_bits, std::bit_cast<int32_t>(value) & magnitude_bits);
  }
  if (largest_bits >= infinity_bits) return {.scale = std::numeric_limits<float>::quiet_NaN()};
  const auto largest = std::bit_cast<float>(largest_bits);
  if (largest < smallest_quantized) return {};

  ActivationBlock block{.scale = largest / 127 * factor};
  const float inverse = 127 / largest;
  for (size_t i = 0; i < x.size(); ++i) {
    block.codes[i] = static_cast<int8_t>(x[i] * inverse + rounding_shift - rounding_shift);
    block.bias -= 128 * block.codes[i];
  }
  return block;
}

void accumulate(std::span<float, 16> sums, const float* matrix, std::span<const float> x) {
  fused_sums(sums.data(), matrix, x.data(), x.size());
}

float accumulate(float sum, const IntegerBlock& weights, const ActivationBlock& x) {
  int32_t dot = 0;
  for (size_t i = 0; i < ActivationBlock::size; ++i) dot += weights.codes[i] * x.codes[i];
  return std::fma(weights.scale * x.scale, static_cast<float>(dot), sum);
}

float soften(std::span<float> scores, float scale) {
  const float largest = *std::max_element(scores.begin(), scores.end());
  std::array<float, 16> lanes{};
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i] = exp((scores[i] - largest) * scale);
    lanes[i % 16] += scores[i];
  }
  return tree_sum(lanes);
}

}  // namespace plumb::cpu::definition

#pragma once

#include <cstdint>

// Numbers that the definitions and the SIMD kernels share.
namespace plumb::cpu {

// Adding this to a float of magnitude below 2^22 rounds it to an integer, ties to even, and leaves
// that integer in the low bits of the sum.
constexpr float rounding_shift = 0x1.8p23F;

// exp(x) is 0 below this, which keeps slow subnormals out of the sums that follow.
constexpr float exp_lowest = -80;
constexpr float exp_highest = 88;
constexpr float log2_e = 0x1.715476p0F;
constexpr float ln2_high = 0x1.62e4p-1F;
constexpr float ln2_low = 0x1.7f7d1cp-20F;
constexpr float exp_series[] = {1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F, 1, 1};

// x (1 + tanh(u)) / 2 is x / (1 + exp(-2u)), and GELU's -2u is x (linear + cubic x^2).
constexpr float gelu_linear = -1.5957691F;  // -2 sqrt(2 / pi)
constexpr float gelu_cubic = gelu_linear * 0.044715F;

// A block whose largest magnitude is below this is quantized as zeros: 127 over it would overflow.
constexpr float smallest_quantized = 0x1p-100F;

constexpr int32_t magnitude_bits = 0x7FFFFFFF;
constexpr int32_t infinity_bits = 0x7F800000;

}  // namespace plumb::cpu

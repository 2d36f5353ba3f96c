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

// log(1 + e) is 2 atanh(e / (2 + e)), and this is atanh(z) / z in powers of z^2.
constexpr float atanh_series[] = {1.F / 15, 1.F / 13, 1.F / 11, 1.F / 9,
                                  1.F / 7,  1.F / 5,  1.F / 3,  1};
// A decay below exp of this is 0, which keeps slow subnormals out of a recurrent state.
constexpr float lowest_log_decay = -40;
constexpr float l2_norm_epsilon = 1e-6F;

// A block whose largest magnitude is below this is quantized as zeros: 127 over it would overflow.
constexpr float smallest_quantized = 0x1p-100F;

constexpr int32_t magnitude_bits = 0x7FFFFFFF;
constexpr int32_t infinity_bits = 0x7F800000;

}  // namespace plumb::cpu

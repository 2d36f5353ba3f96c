// The numbers of the arithmetic. This file is both C++ and GLSL; the includer defines CONSTANT.

// Whatever enters a sum of products is 0 or at least 2^-40, and so a multiple of 2^-63. Such sums
// are never subnormal, so it does not matter whether a device keeps subnormals.
CONSTANT float smallest_operand = 9.094947017729282e-13F;

// 1.5 * 2^23. Adding it to a float of magnitude below 2^22 rounds that to an integer, ties to even,
// and leaves the integer in the low bits of the sum.
CONSTANT float rounding_shift = 12582912.0F;

CONSTANT float exp_lowest = -80.0F;  // exp(x) is 0 below this, and never subnormal.
CONSTANT float lowest_log_weight = -27.0F;  // Keeps a softmax weight above smallest_operand, or 0.
CONSTANT float exp_highest = 88.0F;
CONSTANT float log2_e = 1.44269502F;
CONSTANT float ln2_high = 0.693145752F;
CONSTANT float ln2_low = 1.42860677e-6F;
CONSTANT int series_terms = 8;
CONSTANT float exp_series[series_terms] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                                           1.0F / 6,    0.5F,       1.0F,       1.0F};

// x (1 + tanh(u)) / 2 is x / (1 + exp(-2u)), and GELU's -2u is x (linear + cubic x^2).
CONSTANT float gelu_linear = -1.5957691F;    // -2 sqrt(2 / pi)
CONSTANT float gelu_cubic = -0.0713548139F;  // 0.044715 times that.

CONSTANT float gpt_oss_alpha = 1.702F;

// log(1 + e) is 2 atanh(e / (2 + e)), and this is atanh(z) / z in powers of z^2.
CONSTANT float atanh_series[series_terms] = {1.0F / 15, 1.0F / 13, 1.0F / 11, 1.0F / 9,
                                             1.0F / 7,  1.0F / 5,  1.0F / 3,  1.0F};
// A decay below exp of this is 0, so that a decayed state is never subnormal.
CONSTANT float lowest_log_decay = -40.0F;
CONSTANT float l2_norm_epsilon = 1e-6F;
CONSTANT float least_match = 1e-6F;  // Of a key and a query, before its root is taken.

// 2^-100. A block whose largest magnitude is below it becomes zeros: 127 over it would overflow.
CONSTANT float smallest_quantized = 7.888609052210118e-31F;

CONSTANT int magnitude_bits = 0x7FFFFFFF;
CONSTANT int infinity_bits = 0x7F800000;

// Below this, tanh(z) / z is (945 + 105 z^2 + z^4) / (945 + 420 z^2 + 15 z^4) to within 1e-8.
CONSTANT float tanh_ratio_limit = 0.75F;

// Odd, so that multiplying by them loses no bit.
CONSTANT uint hash_step = 0x9E3779B1U;
CONSTANT uint hash_factors[2] = {0x85EBCA6BU, 0xC2B2AE35U};

#pragma once

#include "compute/cpu/simd/common.h"

// The twins of the functions of the same names in definitions.cpp.
namespace plumb::cpu::SIMD_NAMESPACE {

SIMD_INLINE Floats exp(Floats x) {
  const Floats bounded = max(splat(exp_lowest), min(splat(exp_highest), x));
  const Floats shifted = fma(bounded, splat(log2_e), splat(rounding_shift));
  const Floats n = shifted - splat(rounding_shift);
  const Floats r = fma(n, splat(-ln2_low), fma(n, splat(-ln2_high), bounded));
  Floats series = splat(exp_series[0]);
  UNROLLED for (size_t i = 1; i < sizeof(exp_series) / sizeof(float); ++i) {
    series = fma(series, r, splat(exp_series[i]));
  }
  const Floats power = from_bits((bits_of(shifted) + splat(127)) << 23);
  return zero_where_less(x, splat(exp_lowest), series * power);
}

inline void swiglu(const float* gate, const float* up, size_t count, float* out) {
  for (size_t i = 0; i < count; i += lanes) {
    const Floats x = load_floats(gate + i);
    store(out + i, x / (splat(1.F) + exp(splat(0.F) - x)) * load_floats(up + i));
  }
}

inline void narrow(const float* x, size_t count, uint16_t* out) {
  for (size_t i = 0; i < count; i += lanes) store_f16(out + i, load_floats(x + i));
}

inline float sum_of_squares(const float* x, size_t count) {
  float total = 0;
  for (size_t i = 0; i < count; i += 2 * lanes) {
    const Floats low = load_floats(x + i);
    const Floats high = load_floats(x + i + lanes);
    total += tree_sum(fma(high, high, low * low));
  }
  return total;
}

inline void quantize(const float* x, const float* weight, float factor, size_t count,
                     ActivationBlock* out) {
  for (size_t i = 0; i < count; i += 2 * lanes, ++out) {
    Floats low = load_floats(x + i);
    Floats high = load_floats(x + i + lanes);
    if (weight != nullptr) {
      low = low * load_floats(weight + i);
      high = high * load_floats(weight + i + lanes);
    }
    const Ints mask = splat(magnitude_bits);
    const int32_t peak_bits = largest(max(bits_of(low) & mask, bits_of(high) & mask));
    const auto peak = read<float>(&peak_bits);
    if (peak_bits >= infinity_bits || peak < smallest_quantized) [[unlikely]] {
      *out = {.scale = peak_bits >= infinity_bits ? __builtin_nanf("") : 0};
      continue;
    }
    const Floats inverse = splat(127 / peak);
    const Ints low_codes = round_to_ints(low * inverse);
    const Ints high_codes = round_to_ints(high * inverse);
    out->scale = peak / 127 * factor;
    out->bias = -128 * sum(low_codes + high_codes);
    store_i8(out->codes, low_codes);
    store_i8(out->codes + lanes, high_codes);
  }
}

// `scores` has room for whole vectors.
inline float soften(float* scores, size_t count, float scale) {
  for (; count % lanes != 0; ++count) scores[count] = -__builtin_inff();
  Floats peaks = load_floats(scores);
  for (size_t i = lanes; i < count; i += lanes) peaks = max(peaks, load_floats(scores + i));
  const Floats peak = splat(largest(peaks));
  Floats sums = splat(0.F);
  for (size_t i = 0; i < count; i += lanes) {
    const Floats weights = exp((load_floats(scores + i) - peak) * splat(scale));
    store(scores + i, weights);
    sums = sums + weights;
  }
  return tree_sum(sums);
}

}  // namespace plumb::cpu::SIMD_NAMESPACE

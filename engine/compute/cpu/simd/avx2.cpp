// AVX2 with FMA and F16C: a vector is two registers.

#define SIMD_NAMESPACE avx2

#include "compute/cpu/simd/x86_reductions.h"

namespace plumb::cpu::avx2 {

// Tiles that fill the 16 registers.
constexpr size_t float_accumulators = 6;
constexpr size_t block_tile_panels = 1;
constexpr size_t block_tile_tokens = 4;
constexpr bool wide_codes_cost_more = true;

struct Floats {
  __m256 low, high;
};
struct Ints {
  __m256i low, high;
};

#define BOTH(op, a, b) {op((a).low, (b).low), op((a).high, (b).high)}

SIMD_INLINE __m128i load_128(const void* at, size_t index) {
  return _mm_loadu_si128(static_cast<const __m128i*>(at) + index);
}

SIMD_INLINE Floats splat(float x) { return {_mm256_set1_ps(x), _mm256_set1_ps(x)}; }
SIMD_INLINE Floats load_floats(const void* at) {
  const auto* floats = static_cast<const float*>(at);
  return {_mm256_loadu_ps(floats), _mm256_loadu_ps(floats + 8)};
}
SIMD_INLINE Floats load_f16(const void* at) {
  return {_mm256_cvtph_ps(load_128(at, 0)), _mm256_cvtph_ps(load_128(at, 1))};
}
SIMD_INLINE void store(void* at, Floats x) {
  _mm256_storeu_ps(static_cast<float*>(at), x.low);
  _mm256_storeu_ps(static_cast<float*>(at) + 8, x.high);
}
SIMD_INLINE void store_f16(void* at, Floats x) {
  auto* to = static_cast<__m128i*>(at);
  _mm_storeu_si128(to, _mm256_cvtps_ph(x.low, _MM_FROUND_TO_NEAREST_INT));
  _mm_storeu_si128(to + 1, _mm256_cvtps_ph(x.high, _MM_FROUND_TO_NEAREST_INT));
}

SIMD_INLINE Floats operator+(Floats a, Floats b) { return BOTH(_mm256_add_ps, a, b); }
SIMD_INLINE Floats operator-(Floats a, Floats b) { return BOTH(_mm256_sub_ps, a, b); }
SIMD_INLINE Floats operator*(Floats a, Floats b) { return BOTH(_mm256_mul_ps, a, b); }
SIMD_INLINE Floats operator/(Floats a, Floats b) { return BOTH(_mm256_div_ps, a, b); }
SIMD_INLINE Floats fma(Floats a, Floats b, Floats c) {
  return {_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
}
// Both give `b` if it is NaN.
SIMD_INLINE Floats min(Floats a, Floats b) { return BOTH(_mm256_min_ps, a, b); }
SIMD_INLINE Floats max(Floats a, Floats b) { return BOTH(_mm256_max_ps, a, b); }
SIMD_INLINE Floats zero_where_less(Floats a, Floats b, Floats otherwise) {
  const Floats less{_mm256_cmp_ps(a.low, b.low, _CMP_LT_OQ),
                    _mm256_cmp_ps(a.high, b.high, _CMP_LT_OQ)};
  return BOTH(_mm256_andnot_ps, less, otherwise);
}

SIMD_INLINE Ints splat(int32_t x) { return {_mm256_set1_epi32(x), _mm256_set1_epi32(x)}; }
SIMD_INLINE Ints load_ints(const void* at) {
  const auto* from = static_cast<const __m256i*>(at);
  return {_mm256_loadu_si256(from), _mm256_loadu_si256(from + 1)};
}
SIMD_INLINE Ints load_u16(const void* at) {
  return {_mm256_cvtepu16_epi32(load_128(at, 0)), _mm256_cvtepu16_epi32(load_128(at, 1))};
}
SIMD_INLINE void store(void* at, Ints x) {
  _mm256_storeu_si256(static_cast<__m256i*>(at), x.low);
  _mm256_storeu_si256(static_cast<__m256i*>(at) + 1, x.high);
}
SIMD_INLINE void store_i8(void* at, Ints x) {
  // Packing works within 128-bit halves, so the middle quarters change places.
  const __m256i words = _mm256_permute4x64_epi64(_mm256_packs_epi32(x.low, x.high), 0b11'01'10'00);
  _mm_storeu_si128(static_cast<__m128i*>(at), _mm_packs_epi16(_mm256_castsi256_si128(words),
                                                              _mm256_extracti128_si256(words, 1)));
}

SIMD_INLINE Ints operator+(Ints a, Ints b) { return BOTH(_mm256_add_epi32, a, b); }
SIMD_INLINE Ints operator-(Ints a, Ints b) { return BOTH(_mm256_sub_epi32, a, b); }
SIMD_INLINE Ints operator&(Ints a, Ints b) { return BOTH(_mm256_and_si256, a, b); }
SIMD_INLINE Ints operator^(Ints a, Ints b) { return BOTH(_mm256_xor_si256, a, b); }
SIMD_INLINE Ints operator<<(Ints a, int bits) {
  return {_mm256_slli_epi32(a.low, bits), _mm256_slli_epi32(a.high, bits)};
}
SIMD_INLINE Ints operator>>(Ints a, int bits) {
  return {_mm256_srai_epi32(a.low, bits), _mm256_srai_epi32(a.high, bits)};
}
SIMD_INLINE Ints max(Ints a, Ints b) { return BOTH(_mm256_max_epi32, a, b); }

SIMD_INLINE Floats to_floats(Ints x) {
  return {_mm256_cvtepi32_ps(x.low), _mm256_cvtepi32_ps(x.high)};
}
SIMD_INLINE Ints round_to_ints(Floats x) {
  return {_mm256_cvtps_epi32(x.low), _mm256_cvtps_epi32(x.high)};
}
SIMD_INLINE Ints bits_of(Floats x) {
  return {_mm256_castps_si256(x.low), _mm256_castps_si256(x.high)};
}
SIMD_INLINE Floats from_bits(Ints x) {
  return {_mm256_castsi256_ps(x.low), _mm256_castsi256_ps(x.high)};
}

SIMD_INLINE float tree_sum(Floats x) { return sum_of(_mm256_add_ps(x.low, x.high)); }
SIMD_INLINE float largest(Floats x) { return largest_of(_mm256_max_ps(x.low, x.high)); }
SIMD_INLINE int32_t sum(Ints x) { return sum_of(_mm256_add_epi32(x.low, x.high)); }
SIMD_INLINE int32_t largest(Ints x) { return largest_of(_mm256_max_epi32(x.low, x.high)); }

SIMD_INLINE Ints pair_products(Ints unsigned_bytes, Ints signed_bytes) {
  return BOTH(_mm256_maddubs_epi16, unsigned_bytes, signed_bytes);
}

SIMD_INLINE Ints widen_pairs(Ints words) {
  const Ints ones = splat(0x00010001);
  return BOTH(_mm256_madd_epi16, words, ones);
}

// Makes the compiler finish a sum here. It would rather regroup the additions, and spill.
SIMD_INLINE void settle(Ints& x) { asm("" : "+x"(x.low), "+x"(x.high)); }

// The exact sum of (code - Zero) * activation over a block, four of them in each lane per step.
// Products of small codes are added in 16 bits, which hold a whole block of them.
template <int Zero, int LargestCode>
struct BlockDot {
  static_assert(LargestCode * 127 * 2 * 8 <= INT16_MAX);
  Ints words;

  SIMD_INLINE void start(const ActivationBlock& /*x*/) { words = splat(0); }

  SIMD_INLINE void add(size_t step, Ints codes, Ints activations) {
    const Ints products = pair_products(codes, activations);
    words = step == 0 ? products : Ints BOTH(_mm256_add_epi16, words, products);
    settle(words);
  }

  SIMD_INLINE Ints total(const ActivationBlock& x) const {
    return widen_pairs(words) + (splat(x.bias) >> __builtin_ctz(128 / Zero));
  }
};

// Two products of unsigned 8-bit codes could overflow 16 bits, so their signs go to the
// activations.
template <>
struct BlockDot<128, 255> {
  Ints dot;

  SIMD_INLINE void start(const ActivationBlock& /*x*/) { dot = splat(0); }

  SIMD_INLINE void add(size_t step, Ints codes, Ints activations) {
    const Ints weights = codes ^ splat(static_cast<int32_t>(0x80808080));
    const Ints magnitudes{_mm256_abs_epi8(weights.low), _mm256_abs_epi8(weights.high)};
    const Ints products =
        widen_pairs(pair_products(magnitudes, BOTH(_mm256_sign_epi8, activations, weights)));
    dot = step == 0 ? products : dot + products;
    settle(dot);
  }

  SIMD_INLINE Ints total(const ActivationBlock& /*x*/) const { return dot; }
};

#undef BOTH

}  // namespace plumb::cpu::avx2

#include "compute/cpu/simd/kernel_set.h"

const plumb::cpu::KernelSet plumb::cpu::avx2_kernels = avx2::kernel_set;

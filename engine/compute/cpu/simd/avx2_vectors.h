#pragma once

#include "compute/cpu/simd/x86_reductions.h"

// With 256-bit registers, a vector is two of them.
namespace plumb::cpu::SIMD_NAMESPACE {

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
SIMD_INLINE Floats load_e4m3(const void* at) {
  const __m256i halves = e4m3_as_f16(at);
  return {_mm256_cvtph_ps(_mm256_castsi256_si128(halves)) * _mm256_set1_ps(256),
          _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)) * _mm256_set1_ps(256)};
}
SIMD_INLINE Floats splat_f16(uint16_t half) { return splat(_cvtsh_ss(half)); }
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
SIMD_INLINE __m128i load_64(const void* at, size_t index) {
  return _mm_cvtsi64_si128(read<int64_t>(static_cast<const std::byte*>(at) + 8 * index));
}
SIMD_INLINE Ints load_u8(const void* at) {
  return {_mm256_cvtepu8_epi32(load_64(at, 0)), _mm256_cvtepu8_epi32(load_64(at, 1))};
}
SIMD_INLINE Ints load_i8(const void* at) {
  return {_mm256_cvtepi8_epi32(load_64(at, 0)), _mm256_cvtepi8_epi32(load_64(at, 1))};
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
SIMD_INLINE Ints operator*(Ints a, Ints b) { return BOTH(_mm256_mullo_epi32, a, b); }
SIMD_INLINE Ints operator|(Ints a, Ints b) { return BOTH(_mm256_or_si256, a, b); }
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

// The two products of the 16-bit halves of each lane, added.
SIMD_INLINE Ints word_products(Ints a, Ints b) { return BOTH(_mm256_madd_epi16, a, b); }
// table[index] + offset, for each byte.
SIMD_INLINE Ints look_up(const int8_t (&table)[16], int offset, Ints indices) {
  const __m256i values = _mm256_add_epi8(_mm256_broadcastsi128_si256(load_128(table, 0)),
                                         _mm256_set1_epi8(static_cast<char>(offset)));
  return {_mm256_shuffle_epi8(values, indices.low), _mm256_shuffle_epi8(values, indices.high)};
}

// table[index], for each 16-bit half. Gathers are no quicker on Zen 5, and slow on older CPUs.
template <size_t Count>
SIMD_INLINE Ints look_up_halves(const uint16_t* table, Ints indices) {
  alignas(32) uint16_t halves[2 * lanes];
  store(halves, indices);
  asm("" : "+m"(halves));  // Loading them is quicker than extracting them from registers.
  const auto eight = [&](size_t first) __attribute__((always_inline)) {
    const auto at = [&](size_t i) { return static_cast<int16_t>(table[halves[first + i]]); };
    return _mm_setr_epi16(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7));
  };
  return {_mm256_setr_m128i(eight(0), eight(8)), _mm256_setr_m128i(eight(16), eight(24))};
}

SIMD_INLINE Ints lane_starts() {  // In each byte, the place of its lane within 128 bits.
  const __m256i half =
      _mm256_broadcastsi128_si256(_mm_setr_epi32(0, 0x04040404, 0x08080808, 0x0C0C0C0C));
  return {half, half};
}

// Sets bit 3 of byte j of each lane, if that lane of `bits` has bit first + j. 4 divides `first`.
SIMD_INLINE Ints with_eights(Ints x, Ints bits, size_t first) {
  const Ints places = lane_starts() + splat(static_cast<int32_t>(first / 8 * 0x01010101));
  const Ints wanted = splat(0x08040201) << static_cast<int>(first % 8);
  const Ints found = Ints BOTH(_mm256_shuffle_epi8, bits, places) & wanted;
  return x | (Ints BOTH(_mm256_cmpeq_epi8, found, wanted) & splat(0x08080808));
}

}  // namespace plumb::cpu::SIMD_NAMESPACE

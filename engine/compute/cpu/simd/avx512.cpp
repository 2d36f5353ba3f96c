// AVX-512 with VNNI: a vector is one register.

#define SIMD_NAMESPACE avx512

// g++ 12 warns of the deliberately undefined operands inside its own intrinsics.
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "compute/cpu/simd/x86_reductions.h"

namespace plumb::cpu::avx512 {

// Tiles that fill the 32 registers.
constexpr size_t float_accumulators = 24;
constexpr size_t streamed_tokens = 4;
constexpr size_t block_tile_panels = 2;
constexpr size_t block_tile_tokens = 6;
constexpr bool wide_codes_cost_more = false;
constexpr bool codes_are_signed = false;

struct Floats {
  __m512 v;
};
struct Ints {
  __m512i v;
};

SIMD_INLINE __m256i load_half_register(const void* at) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(at));
}

SIMD_INLINE Floats splat(float x) { return {_mm512_set1_ps(x)}; }
SIMD_INLINE Floats load_floats(const void* at) { return {_mm512_loadu_ps(at)}; }
SIMD_INLINE Floats load_f16(const void* at) { return {_mm512_cvtph_ps(load_half_register(at))}; }
SIMD_INLINE Floats load_e4m3(const void* at) {
  return {_mm512_cvtph_ps(e4m3_as_f16(at)) * _mm512_set1_ps(256)};
}
SIMD_INLINE Floats splat_f16(uint16_t half) { return splat(_cvtsh_ss(half)); }
SIMD_INLINE void store(void* at, Floats x) { _mm512_storeu_ps(at, x.v); }
SIMD_INLINE void store_f16(void* at, Floats x) {
  _mm256_storeu_si256(static_cast<__m256i*>(at), _mm512_cvtps_ph(x.v, _MM_FROUND_TO_NEAREST_INT));
}

SIMD_INLINE Floats operator+(Floats a, Floats b) { return {_mm512_add_ps(a.v, b.v)}; }
SIMD_INLINE Floats operator-(Floats a, Floats b) { return {_mm512_sub_ps(a.v, b.v)}; }
SIMD_INLINE Floats operator*(Floats a, Floats b) { return {_mm512_mul_ps(a.v, b.v)}; }
SIMD_INLINE Floats operator/(Floats a, Floats b) { return {_mm512_div_ps(a.v, b.v)}; }
SIMD_INLINE Floats fma(Floats a, Floats b, Floats c) { return {_mm512_fmadd_ps(a.v, b.v, c.v)}; }
// Both give `b` if it is NaN.
SIMD_INLINE Floats min(Floats a, Floats b) { return {_mm512_min_ps(a.v, b.v)}; }
SIMD_INLINE Floats max(Floats a, Floats b) { return {_mm512_max_ps(a.v, b.v)}; }
SIMD_INLINE Floats zero_where_less(Floats a, Floats b, Floats otherwise) {
  return {_mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a.v, b.v, _CMP_NLT_UQ), otherwise.v)};
}

SIMD_INLINE Ints splat(int32_t x) { return {_mm512_set1_epi32(x)}; }
SIMD_INLINE Ints load_ints(const void* at) { return {_mm512_loadu_si512(at)}; }
SIMD_INLINE Ints load_u16(const void* at) {
  return {_mm512_cvtepu16_epi32(load_half_register(at))};
}
SIMD_INLINE __m128i load_128(const void* at) {
  return _mm_loadu_si128(static_cast<const __m128i*>(at));
}
SIMD_INLINE Ints load_u8(const void* at) { return {_mm512_cvtepu8_epi32(load_128(at))}; }
SIMD_INLINE Ints load_i8(const void* at) { return {_mm512_cvtepi8_epi32(load_128(at))}; }
SIMD_INLINE void store(void* at, Ints x) { _mm512_storeu_si512(at, x.v); }
SIMD_INLINE void store_i8(void* at, Ints x) {
  _mm_storeu_si128(static_cast<__m128i*>(at), _mm512_cvtepi32_epi8(x.v));
}

SIMD_INLINE Ints operator+(Ints a, Ints b) { return {_mm512_add_epi32(a.v, b.v)}; }
SIMD_INLINE Ints operator-(Ints a, Ints b) { return {_mm512_sub_epi32(a.v, b.v)}; }
SIMD_INLINE Ints operator&(Ints a, Ints b) { return {_mm512_and_si512(a.v, b.v)}; }
SIMD_INLINE Ints operator*(Ints a, Ints b) { return {_mm512_mullo_epi32(a.v, b.v)}; }
SIMD_INLINE Ints operator|(Ints a, Ints b) { return {_mm512_or_si512(a.v, b.v)}; }
SIMD_INLINE Ints operator^(Ints a, Ints b) { return {_mm512_xor_si512(a.v, b.v)}; }
SIMD_INLINE Ints operator<<(Ints a, int bits) { return {_mm512_slli_epi32(a.v, bits)}; }
SIMD_INLINE Ints operator>>(Ints a, int bits) { return {_mm512_srai_epi32(a.v, bits)}; }
SIMD_INLINE Ints max(Ints a, Ints b) { return {_mm512_max_epi32(a.v, b.v)}; }

SIMD_INLINE Floats to_floats(Ints x) { return {_mm512_cvtepi32_ps(x.v)}; }
SIMD_INLINE Ints round_to_ints(Floats x) { return {_mm512_cvtps_epi32(x.v)}; }
SIMD_INLINE Ints bits_of(Floats x) { return {_mm512_castps_si512(x.v)}; }
SIMD_INLINE Floats from_bits(Ints x) { return {_mm512_castsi512_ps(x.v)}; }

SIMD_INLINE float tree_sum(Floats x) {
  return sum_of(_mm256_add_ps(_mm512_castps512_ps256(x.v), _mm512_extractf32x8_ps(x.v, 1)));
}
SIMD_INLINE float largest(Floats x) {
  return largest_of(_mm256_max_ps(_mm512_castps512_ps256(x.v), _mm512_extractf32x8_ps(x.v, 1)));
}
SIMD_INLINE int32_t sum(Ints x) {
  return sum_of(_mm256_add_epi32(_mm512_castsi512_si256(x.v), _mm512_extracti64x4_epi64(x.v, 1)));
}
SIMD_INLINE int32_t largest(Ints x) {
  return largest_of(
      _mm256_max_epi32(_mm512_castsi512_si256(x.v), _mm512_extracti64x4_epi64(x.v, 1)));
}

// The two products of the 16-bit halves of each lane, added.
SIMD_INLINE Ints word_products(Ints a, Ints b) { return {_mm512_madd_epi16(a.v, b.v)}; }
// table[index] + offset, for each byte.
SIMD_INLINE Ints look_up(const int8_t (&table)[16], int offset, Ints indices) {
  const __m512i values = _mm512_add_epi8(_mm512_broadcast_i32x4(load_128(table)),
                                         _mm512_set1_epi8(static_cast<char>(offset)));
  return {_mm512_shuffle_epi8(values, indices.v)};
}

// table[index], for each 16-bit half. Permutes of 64 entries each are quicker than gathers.
template <size_t Count>
SIMD_INLINE Ints look_up_halves(const uint16_t* table, Ints indices) {
  if constexpr (Count == 64) {
    return {_mm512_permutex2var_epi16(load_ints(table).v, indices.v, load_ints(table + 32).v)};
  } else {
    constexpr size_t half = Count / 2;
    return {_mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices.v, _mm512_set1_epi16(half)),
                                    look_up_halves<half>(table, indices).v,
                                    look_up_halves<half>(table + half, indices).v)};
  }
}

// Sets bit 3 of byte j of each lane, if that lane of `bits` has bit first + j. 4 divides `first`.
SIMD_INLINE Ints with_eights(Ints x, Ints bits, size_t first) {
  const Ints lane_starts{
      _mm512_broadcast_i32x4(_mm_setr_epi32(0, 0x04040404, 0x08080808, 0x0C0C0C0C))};
  const Ints places = lane_starts + splat(static_cast<int32_t>(first / 8 * 0x01010101));
  const __mmask64 is_set = _mm512_test_epi8_mask(
      _mm512_shuffle_epi8(bits.v, places.v), (splat(0x08040201) << static_cast<int>(first % 8)).v);
  return {_mm512_mask_add_epi8(x.v, is_set, x.v, _mm512_set1_epi8(8))};
}

SIMD_INLINE void add_byte_products(Ints& sum, Ints unsigned_bytes, Ints signed_bytes) {
  // With the intrinsic, g++ copies the accumulator at every step.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.v) : "v"(unsigned_bytes.v), "v"(signed_bytes.v));
}

}  // namespace plumb::cpu::avx512

#include "compute/cpu/simd/byte_dots.h"
// Included last: the kernels need BlockDot and GroupDot.
#include "compute/cpu/simd/kernel_set.h"

const plumb::cpu::KernelSet plumb::cpu::avx512_kernels = avx512::kernel_set;

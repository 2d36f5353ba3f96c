#pragma once

#include <immintrin.h>

#include "compute/cpu/simd/common.h"

// From 8 lanes to one. Floats are added 4 lanes apart, then 2, then 1, as tree_sum defines.
namespace plumb::cpu::SIMD_NAMESPACE {

SIMD_INLINE float sum_of(__m256 x) {
  __m128 part = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  part = _mm_add_ps(part, _mm_movehl_ps(part, part));
  return _mm_cvtss_f32(_mm_add_ss(part, _mm_movehdup_ps(part)));
}

SIMD_INLINE float largest_of(__m256 x) {
  __m128 part = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  part = _mm_max_ps(part, _mm_movehl_ps(part, part));
  return _mm_cvtss_f32(_mm_max_ss(part, _mm_movehdup_ps(part)));
}

SIMD_INLINE int32_t sum_of(__m256i x) {
  __m128i part = _mm_add_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
  part = _mm_add_epi32(part, _mm_unpackhi_epi64(part, part));
  return _mm_cvtsi128_si32(_mm_add_epi32(part, _mm_srli_epi64(part, 32)));
}

SIMD_INLINE int32_t largest_of(__m256i x) {
  __m128i part = _mm_max_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
  part = _mm_max_epi32(part, _mm_unpackhi_epi64(part, part));
  return _mm_cvtsi128_si32(_mm_max_epi32(part, _mm_srli_epi64(part, 32)));
}

// 16 codes in an f16's places, where they are worth 2^-8 of their values. Only NaN carries into the
// exponent's top bit.
SIMD_INLINE __m256i e4m3_as_f16(const void* at) {
  const __m256i codes = _mm256_cvtepi8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(at)));
  const __m256i top_bit = _mm256_set1_epi16(0x4000);
  const __m256i halves = _mm256_andnot_si256(top_bit, _mm256_slli_epi16(codes, 7));
  const __m256i carried = _mm256_add_epi16(halves, _mm256_set1_epi16(0x80));
  return _mm256_or_si256(halves, _mm256_and_si256(carried, top_bit));
}

}  // namespace plumb::cpu::SIMD_NAMESPACE

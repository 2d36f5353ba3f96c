#pragma once

#include "compute/cpu/simd/common.h"

// The SIMD versions of quant/fields.h. A field at byte `at` of a block lies at byte 16 * at of the
// panel's block, with a row in each lane. Those that take `k` give elements 4k to 4k + 3, one to a
// byte, shifted left by `to`.
namespace plumb::cpu::SIMD_NAMESPACE {

SIMD_INLINE Ints each_byte(uint32_t value) {
  return splat(static_cast<int32_t>(value * 0x01010101));
}
SIMD_INLINE Ints byte_at(const std::byte* block, size_t at) { return load_u8(block + at * lanes); }
SIMD_INLINE Ints word_at(const std::byte* block, size_t at) {
  return load_ints(block + at * lanes);
}
SIMD_INLINE Floats f16_at(const std::byte* block, size_t at) {
  return load_f16(block + at * lanes);
}
SIMD_INLINE Floats negated(Floats x) { return from_bits(bits_of(x) ^ splat(~magnitude_bits)); }

SIMD_INLINE Ints moved(Ints x, size_t from, size_t to) {
  if (from == to) return x;
  return from > to ? x >> static_cast<int>(from - to) : x << static_cast<int>(to - from);
}

SIMD_INLINE Ints nibbles(const std::byte* block, size_t at, size_t k, size_t run) {
  const size_t i = 4 * k;
  const Ints both = word_at(block, at + i / (2 * run) * run + i % run);
  return moved(both, i / run % 2 * 4, 0) & each_byte(15);
}

SIMD_INLINE Ints bit_pairs(const std::byte* block, size_t at, size_t k, size_t to) {
  return moved(word_at(block, at + k / 32 * 32 + k % 8 * 4), k / 8 % 4 * 2, to) &
         each_byte(3U << to);
}

SIMD_INLINE Ints plane_bits(const std::byte* block, size_t at, size_t k, size_t to) {
  return moved(word_at(block, at + k % 8 * 4), k / 8, to) & each_byte(1U << to);
}

// The product holds four copies of the nibble, seven bits apart.
SIMD_INLINE Ints bits(const std::byte* block, size_t at, size_t k, size_t to) {
  const Ints nibble = moved(word_at(block, at + k / 8 * 4), k % 8 * 4, 0) & splat(15);
  return nibble * splat(0x00204081 << to) & each_byte(1U << to);
}

}  // namespace plumb::cpu::SIMD_NAMESPACE

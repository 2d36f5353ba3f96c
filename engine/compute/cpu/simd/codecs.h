#pragma once

#include "compute/cpu/simd/common.h"

// How each tensor type is read from a panel. A field at byte k of a block lies at byte 16 k of the
// panel's block, with a row in each lane.
namespace plumb::cpu::SIMD_NAMESPACE {

struct F32 {
  static constexpr size_t bytes = 4;
  static SIMD_INLINE Floats load(const std::byte* at) { return load_floats(at); }
};

struct F16 {
  static constexpr size_t bytes = 2;
  static SIMD_INLINE Floats load(const std::byte* at) { return load_f16(at); }
};

struct Bf16 {
  static constexpr size_t bytes = 2;
  static SIMD_INLINE Floats load(const std::byte* at) { return from_bits(load_u16(at) << 16); }
};

SIMD_INLINE Ints each_byte(uint32_t value) {
  return splat(static_cast<int32_t>(value * 0x01010101));
}
SIMD_INLINE Ints word_at(const std::byte* block, size_t k) { return load_ints(block + k * lanes); }
SIMD_INLINE Floats f16_at(const std::byte* block, size_t k) { return load_f16(block + k * lanes); }

constexpr size_t quads_per_block = ActivationBlock::size / 4;

// A quantized codec gives a block as unsigned codes: element i is scale * (code - zero).
// quad(block, k) has the codes of elements 4k to 4k + 3 in the bytes of each lane.

struct Q4_0 {
  static constexpr size_t block_bytes = 18;
  static constexpr PanelLayout layout{{{2, 1}, {4, 4}}};
  static constexpr int zero = 8;
  static constexpr int largest_code = 15;

  static SIMD_INLINE Floats scale(const std::byte* block) { return f16_at(block, 0); }
  static SIMD_INLINE Ints quad(const std::byte* block, size_t k) {
    const Ints both = word_at(block, 2 + k % 4 * 4);
    return (k < 4 ? both : both >> 4) & each_byte(15);
  }
};

struct Q8_0 {
  static constexpr size_t block_bytes = 34;
  static constexpr PanelLayout layout{{{2, 1}, {4, 8}}};
  static constexpr int zero = 128;
  static constexpr int largest_code = 255;

  static SIMD_INLINE Floats scale(const std::byte* block) { return f16_at(block, 0); }
  static SIMD_INLINE Ints quad(const std::byte* block, size_t k) {
    return word_at(block, 2 + k * 4) ^ each_byte(128);
  }
};

// A byte for each code and an f32 scale. With many tokens it pays to unpack into this once.
template <int Zero, int LargestCode>
struct Unpacked {
  static constexpr size_t block_bytes = 36;
  static constexpr int zero = Zero;
  static constexpr int largest_code = LargestCode;

  static SIMD_INLINE Floats scale(const std::byte* block) { return load_floats(block); }
  static SIMD_INLINE Ints quad(const std::byte* block, size_t k) {
    return word_at(block, 4 + k * 4);
  }

  template <class Codec>
  static SIMD_INLINE void unpack(const std::byte* from, std::byte* to) {
    store(to, Codec::scale(from));
    UNROLLED for (size_t k = 0; k < quads_per_block; ++k) {
      store(to + (4 + k * 4) * lanes, Codec::quad(from, k) + each_byte(Zero - Codec::zero));
    }
  }
};

}  // namespace plumb::cpu::SIMD_NAMESPACE

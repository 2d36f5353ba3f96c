#pragma once

#include "compute/cpu/simd/fields.h"
#include "quant/code_tables.h"

// How each tensor type is read from a panel: the SIMD versions of the definitions in quant/.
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
struct E4m3 {
  static constexpr size_t bytes = 1;
  static SIMD_INLINE Floats load(const std::byte* at) { return load_e4m3(at); }
};

using Block = const std::byte*;

// A quantized codec gives the fields of an IntegerBlock, but with unsigned codes whose zero point
// is `zero`, which is 0 or a power of two. quad(block, k) has the codes of elements 4k to 4k + 3 in
// the bytes of each lane. A codec of 256 elements also has an integer scale, step(), for each
// `group` of them. A smaller one may have a group_scale() in place of scale(). One whose codes are
// only nibbles may state a `nibble_period`: the elements after which their packing repeats.
template <size_t Elements, size_t Bytes, int Zero, int LargestCode, size_t ScaleAt = 0>
struct Codec {
  static constexpr size_t elements = Elements;
  static constexpr size_t block_bytes = Bytes;
  static constexpr int zero = Zero;
  static constexpr int largest_code = LargestCode;
  static constexpr bool has_mins = false;
  static constexpr size_t group = 32;

  static SIMD_INLINE Floats scale(Block b) { return f16_at(b, ScaleAt); }
  static SIMD_INLINE Ints step(Block /*b*/, size_t /*g*/) { return splat(1); }
  static SIMD_INLINE Ints min(Block /*b*/, size_t /*g*/) { return splat(1); }
};

template <class C>
SIMD_INLINE Floats scale_of(Block b, size_t g) {
  if constexpr (requires { C::group_scale(b, g); }) {
    return C::group_scale(b, g);
  } else {
    return C::scale(b);
  }
}

struct Q4_0 : Codec<32, 18, 8, 15> {
  static constexpr PanelLayout layout{{{2, 1}, {4, 4}}};
  static SIMD_INLINE Ints quad(Block b, size_t k) { return nibbles(b, 2, k, 16); }
};

struct Q4_1 : Codec<32, 20, 0, 15> {
  static constexpr PanelLayout layout{{{2, 2}, {4, 4}}};
  static constexpr bool has_mins = true;
  static SIMD_INLINE Floats min_scale(Block b) { return negated(f16_at(b, 2)); }
  static SIMD_INLINE Ints quad(Block b, size_t k) { return nibbles(b, 4, k, 16); }
};

struct Q5_0 : Codec<32, 22, 16, 31> {
  static constexpr PanelLayout layout{{{2, 1}, {4, 5}}};
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    return nibbles(b, 6, k, 16) | bits(b, 2, k, 4);
  }
};

struct Q5_1 : Codec<32, 24, 0, 31> {
  static constexpr PanelLayout layout{{{2, 2}, {4, 5}}};
  static constexpr bool has_mins = true;
  static SIMD_INLINE Floats min_scale(Block b) { return negated(f16_at(b, 2)); }
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    return nibbles(b, 8, k, 16) | bits(b, 4, k, 4);
  }
};

struct Q8_0 : Codec<32, 34, 128, 255> {
  static constexpr PanelLayout layout{{{2, 1}, {4, 8}}};
  static SIMD_INLINE Ints quad(Block b, size_t k) { return word_at(b, 2 + k * 4) ^ each_byte(128); }
};

struct Iq4Nl : Codec<32, 18, 128, 255> {
  static constexpr PanelLayout layout = Q4_0::layout;
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    return look_up(codings::nonlinear_values, zero, nibbles(b, 2, k, 16));
  }
};

struct Mxfp4 : Codec<32, 17, 16, 28> {
  static constexpr PanelLayout layout{{{1, 1}, {4, 4}}};
  // 2^(e - 128) as two factors, since it may be subnormal.
  static SIMD_INLINE Floats scale(Block b) {
    const Ints e = byte_at(b, 0);
    return from_bits(((e >> 1) + splat(63)) << 23) * from_bits((e - (e >> 1) + splat(63)) << 23);
  }
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    return look_up(codings::doubled_fp4_values, zero, nibbles(b, 1, k, 16));
  }
};

struct Nvfp4 : Codec<64, 36, 16, 28> {
  static constexpr PanelLayout layout{{{1, 4}, {4, 8}}};
  static constexpr size_t group = 16;
  static SIMD_INLINE Floats group_scale(Block b, size_t g) {
    return from_bits(bits_of(load_e4m3(b + g * lanes)) & splat(magnitude_bits)) * splat(0.5F);
  }
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    return look_up(codings::doubled_fp4_values, zero, nibbles(b, 4, k, 8));
  }
};

struct Q1_0 : Codec<128, 18, 1, 2> {
  static constexpr PanelLayout layout = Q4_0::layout;
  static SIMD_INLINE Ints quad(Block b, size_t k) { return bits(b, 2, k, 1); }
};

struct Q2_0 : Codec<64, 18, 1, 3> {
  static constexpr PanelLayout layout{{{2, 1}, {4, 4}}, true};
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    return moved(word_at(b, 2 + k / 4 * 4), k % 4 * 2, 0) & each_byte(3);
  }
};

struct Tq1_0 : Codec<256, 54, 1, 2, 52> {
  static constexpr PanelLayout layout{{{4, 13}, {2, 1}}};
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    if (k < 40) return digits(word_at(b, k % 8 * 4), k / 8);
    if (k < 60) return digits(word_at(b, 32 + k % 4 * 4), (k - 40) / 4);
    return digits(word_at(b, 48), k - 60);
  }
  // Even and odd bytes take turns, so that each product has 16 bits to itself.
  static SIMD_INLINE Ints digits(Ints word, size_t place) {
    constexpr int powers[] = {1, 3, 9, 27, 81};
    const Ints low_bytes = splat(0x00FF00FF);
    const Ints even = (word & low_bytes) * splat(powers[place]) & low_bytes;
    const Ints odd = (word >> 8 & low_bytes) * splat(powers[place]) & low_bytes;
    return ((even + even + even) >> 8 & splat(0x00030003)) |
           ((odd + odd + odd) & splat(0x03000300));
  }
};

struct Tq2_0 : Codec<256, 66, 1, 3, 64> {
  static constexpr PanelLayout layout{{{4, 16}, {2, 1}}};
  static SIMD_INLINE Ints quad(Block b, size_t k) { return bit_pairs(b, 0, k, 0); }
};

struct Q2_K : Codec<256, 84, 0, 3, 80> {
  static constexpr PanelLayout layout{{{1, 16}, {4, 16}, {2, 2}}};
  static constexpr bool has_mins = true;
  static constexpr size_t group = 16;
  static SIMD_INLINE Floats min_scale(Block b) { return f16_at(b, 82); }
  static SIMD_INLINE Ints step(Block b, size_t g) { return byte_at(b, g) & splat(15); }
  static SIMD_INLINE Ints min(Block b, size_t g) { return byte_at(b, g) >> 4; }
  static SIMD_INLINE Ints quad(Block b, size_t k) { return bit_pairs(b, 16, k, 0); }
};

struct Q3_K : Codec<256, 110, 4, 7, 108> {
  static constexpr PanelLayout layout{{{4, 24}, {1, 12}, {2, 1}}};
  static constexpr size_t group = 16;
  static SIMD_INLINE Ints step(Block b, size_t g) {
    const Ints low = moved(byte_at(b, 96 + g % 8), g / 8 * 4, 0) & splat(15);
    return (low | (moved(byte_at(b, 104 + g % 4), g / 4 * 2, 4) & splat(48))) - splat(32);
  }
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    return bit_pairs(b, 32, k, 0) | plane_bits(b, 0, k, 2);
  }
};

template <size_t Bytes, int LargestCode>
struct SixBitGroups : Codec<256, Bytes, 0, LargestCode> {
  static constexpr PanelLayout layout{{{2, 2}, {1, 12}, {4, (Bytes - 16) / 4}}};
  static constexpr bool has_mins = true;
  static SIMD_INLINE Floats min_scale(Block b) { return f16_at(b, 2); }
  static SIMD_INLINE Ints step(Block b, size_t g) { return six_bits(b, g, 0); }
  static SIMD_INLINE Ints min(Block b, size_t g) { return six_bits(b, g, 1); }
  static SIMD_INLINE Ints six_bits(Block b, size_t g, size_t is_min) {
    const Ints own = byte_at(b, 4 + 4 * is_min + g % 4);
    if (g < 4) return own & splat(63);
    const Ints both = byte_at(b, 8 + g);
    return (is_min != 0 ? both >> 4 : both & splat(15)) | (own >> 2 & splat(48));
  }
};

struct Q4_K : SixBitGroups<144, 15> {
  static constexpr size_t nibble_period = 64;
  static SIMD_INLINE Ints quad(Block b, size_t k) { return nibbles(b, 16, k, 32); }
};

struct Q5_K : SixBitGroups<176, 31> {
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    return nibbles(b, 48, k, 32) | plane_bits(b, 16, k, 4);
  }
};

struct Q6_K : Codec<256, 210, 32, 63, 208> {
  static constexpr PanelLayout layout{{{4, 48}, {1, 16}, {2, 1}}};
  static constexpr size_t group = 16;
  static SIMD_INLINE Ints step(Block b, size_t g) { return load_i8(b + (192 + g) * lanes); }
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    return nibbles(b, 0, k, 64) | bit_pairs(b, 128, k, 4);
  }
};

struct Iq4Xs : Codec<256, 136, 128, 255> {
  static constexpr PanelLayout layout{{{2, 1}, {1, 6}, {4, 32}}};
  static constexpr size_t nibble_period = 32;
  static SIMD_INLINE Ints step(Block b, size_t g) {
    const Ints low = moved(byte_at(b, 4 + g / 2), g % 2 * 4, 0) & splat(15);
    return (low | (moved(byte_at(b, 2 + g / 4), g % 4 * 2, 4) & splat(48))) - splat(32);
  }
  static SIMD_INLINE Ints quad(Block b, size_t k) {
    return look_up(codings::nonlinear_values, zero, nibbles(b, 8, k, 16));
  }
};

}  // namespace plumb::cpu::SIMD_NAMESPACE

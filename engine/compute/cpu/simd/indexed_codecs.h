#pragma once

#include "compute/cpu/simd/codecs.h"
#include "quant/code_books.h"

// The SIMD versions of quant/indexed_blocks.cpp. One look-up serves several quads, so in place of
// quad() these codecs have sixteen(block, s), for the elements from 16s on. Two indices, or two
// bytes of signs, lie in the halves of a lane.
namespace plumb::cpu::SIMD_NAMESPACE {

struct Sixteen {
  Ints quads[4];
};

template <class C>
concept Indexed = requires(Block b) { C::sixteen(b, 0); };

SIMD_INLINE Ints in_halves(uint32_t value) { return splat(static_cast<int32_t>(value * 0x10001)); }
SIMD_INLINE Ints half_at(Block b, size_t at) { return load_u16(b + at * lanes); }
SIMD_INLINE Ints two_bytes_at(Block b, size_t at) {
  return byte_at(b, at) | byte_at(b, at + 1) << 16;
}
SIMD_INLINE Ints from_bit(Ints x, size_t bit) { return x >> static_cast<int>(bit); }
SIMD_INLINE Ints nibble_at(Block b, size_t at, size_t i) {
  return from_bit(byte_at(b, at + i / 2), i % 2 * 4) & splat(15);
}
SIMD_INLINE Ints odd(Ints step) { return step + step + splat(1); }

// From seven signs in each half.
SIMD_INLINE Ints with_parity(Ints signs) {
  Ints parity = signs ^ signs >> 4;
  parity = parity ^ parity >> 2;
  return signs | ((parity ^ parity >> 1) & in_halves(1)) << 7;
}

// For the sixteen `s`, from its run's word of four times 7 signs.
SIMD_INLINE Ints signs_in_word(Ints word, size_t s) {
  const Ints both = from_bit(word, 14 * (s % 2));
  return with_parity((both & splat(0x7F)) | (both << 9 & splat(0x7F0000)));
}
SIMD_INLINE Ints step_in_word(Ints word) { return odd(word >> 28 & splat(15)); }

// The nibbles of the entry in each half, in the low bits of four bytes. Higher bits are rubbish.
SIMD_INLINE Ints first_entry(Ints entries) {
  const Ints own = entries & splat(0xFFFF);
  return own | own << 12;
}
SIMD_INLINE Ints second_entry(Ints entries) { return first_entry(entries >> 16); }

template <size_t Bytes, int Zero, int LargestCode, const int8_t (&Values)[16], size_t Group>
struct IndexedCodec : Codec<256, Bytes, Zero, LargestCode> {
  static constexpr size_t group = Group;

  static SIMD_INLINE Sixteen with_signs(Sixteen levels, Ints signs) {
    UNROLLED for (size_t k = 0; k < 4; ++k) {
      levels.quads[k] =
          look_up(Values, Zero, with_eights(levels.quads[k], signs, k / 2 * 16 + k % 2 * 4));
    }
    return levels;
  }

  template <size_t Size>
  static SIMD_INLINE Sixteen of_eights(const uint16_t (&book)[Size], Ints indices, Ints signs) {
    const Ints entries = look_up_halves<Size>(book, indices);
    const Ints first = first_entry(entries);
    const Ints second = second_entry(entries);
    const Ints mask = each_byte(3);
    return with_signs({{first & mask, first >> 2 & mask, second & mask, second >> 2 & mask}},
                      signs);
  }

  // `even` has the indices of the quads 0 and 2.
  template <size_t Size>
  static SIMD_INLINE Sixteen of_fours(const uint16_t (&book)[Size], Ints even, Ints others,
                                      Ints signs) {
    const Ints a = look_up_halves<Size>(book, even);
    const Ints b = look_up_halves<Size>(book, others);
    const Ints mask = each_byte(7);
    return with_signs({{first_entry(a) & mask, first_entry(b) & mask, second_entry(a) & mask,
                        second_entry(b) & mask}},
                      signs);
  }
};

template <size_t Bytes, size_t Group>
struct Iq2 : IndexedCodec<Bytes, 64, 127, codings::iq2_values, Group> {
  static SIMD_INLINE Floats scale(Block b) { return f16_at(b, 0) * splat(0.125F); }
};

struct Iq2Xxs : Iq2<66, 32> {
  static constexpr PanelLayout layout{{{2, 1}, {4, 16}}};
  static SIMD_INLINE Ints step(Block b, size_t g) { return step_in_word(word_at(b, 6 + 8 * g)); }
  static SIMD_INLINE Sixteen sixteen(Block b, size_t s) {
    const Ints both = from_bit(word_at(b, 2 + s / 2 * 8), s % 2 * 16);
    return of_eights(codings::iq2_xxs_entries, (both & splat(0xFF)) | (both << 8 & splat(0xFF0000)),
                     signs_in_word(word_at(b, 6 + s / 2 * 8), s));
  }
};

struct Iq2Xs : Iq2<74, 16> {
  static constexpr PanelLayout layout{{{2, 1}, {4, 16}, {1, 8}}};
  static SIMD_INLINE Ints step(Block b, size_t g) { return odd(nibble_at(b, 66, g)); }
  static SIMD_INLINE Sixteen sixteen(Block b, size_t s) {
    const Ints both = word_at(b, 2 + 4 * s);
    return of_eights(codings::iq2_xs_entries, both & in_halves(511),
                     with_parity(both >> 9 & in_halves(127)));
  }
};

struct Iq2S : Iq2<82, 16> {
  static constexpr PanelLayout layout{{{2, 1}, {1, 80}}};
  static SIMD_INLINE Ints step(Block b, size_t g) { return odd(nibble_at(b, 74, g)); }
  static SIMD_INLINE Sixteen sixteen(Block b, size_t s) {
    const Ints high = nibble_at(b, 66, s);
    return of_eights(codings::iq2_s_entries,
                     two_bytes_at(b, 2 + 2 * s) | ((high << 8 | high << 22) & in_halves(0x300)),
                     two_bytes_at(b, 34 + 2 * s));
  }
};

struct Iq3Xxs : IndexedCodec<98, 64, 127, codings::iq3_xxs_values, 32> {
  static constexpr PanelLayout layout{{{2, 1}, {4, 24}}};
  static SIMD_INLINE Floats scale(Block b) { return f16_at(b, 0) * splat(0.25F); }
  static SIMD_INLINE Ints step(Block b, size_t g) { return step_in_word(word_at(b, 66 + 4 * g)); }
  static SIMD_INLINE Sixteen sixteen(Block b, size_t s) {
    const Ints four = word_at(b, 2 + 4 * s);
    return of_fours(codings::iq3_xxs_entries, four & in_halves(255), four >> 8 & in_halves(255),
                    signs_in_word(word_at(b, 66 + s / 2 * 4), s));
  }
};

struct Iq3S : IndexedCodec<110, 16, 31, codings::iq3_s_values, 32> {
  static constexpr PanelLayout layout{{{2, 1}, {4, 16}, {1, 44}}};
  static SIMD_INLINE Ints step(Block b, size_t g) { return odd(nibble_at(b, 106, g)); }
  static SIMD_INLINE Sixteen sixteen(Block b, size_t s) {
    const Ints four = word_at(b, 2 + 4 * s);
    const Ints nibble = nibble_at(b, 66, s);
    const Ints high = nibble << 8 | nibble << 22;
    return of_fours(codings::iq3_s_entries, (four & in_halves(255)) | (high & in_halves(256)),
                    (four >> 8 & in_halves(255)) | (high >> 1 & in_halves(256)),
                    two_bytes_at(b, 74 + 2 * s));
  }
};

struct Iq1S : IndexedCodec<50, 16, 31, codings::iq1_values, 32> {
  static constexpr PanelLayout layout{{{2, 1}, {1, 32}, {2, 8}}};
  static SIMD_INLINE Floats scale(Block b) { return f16_at(b, 0) * splat(0.125F); }
  static SIMD_INLINE Ints step(Block b, size_t g) {
    return odd(half_at(b, 34 + 2 * g) >> 12 & splat(7));
  }
  static SIMD_INLINE Sixteen sixteen(Block b, size_t s) {
    const Ints of_run = half_at(b, 34 + s / 2 * 2);
    const Ints high = from_bit(of_run, s % 2 * 6) & splat(63);
    return of_eights(codings::iq1_entries,
                     two_bytes_at(b, 2 + 2 * s) | ((high << 8 | high << 21) & in_halves(0x700)),
                     of_run << 16 >> 31);
  }
};

// Its largest code is stated as Q6_K's, to share that one's kernel.
struct Iq1M : IndexedCodec<56, 16, 63, codings::iq1_values, 16> {
  static constexpr PanelLayout layout{{{1, 48}, {2, 4}}};
  // An f16's bits in an f32's places are worth 2^-112 of it. NaN and infinity need all 8 bits of
  // the exponent set.
  static SIMD_INLINE Floats scale(Block b) {
    Ints half = splat(0);
    UNROLLED for (int i = 0; i < 4; ++i) half = half | half_at(b, 48 + 2 * i) >> 12 << 4 * i;
    const Ints magnitude = (half & splat(0x7FFF)) << 13;
    const Ints not_finite = (magnitude + splat(1 << 23)) << 3 >> 31 & splat(infinity_bits);
    return from_bits(magnitude | not_finite | half >> 15 << 31) * splat(0x1p109F);
  }
  static SIMD_INLINE Ints step(Block b, size_t g) {
    return odd(from_bit(half_at(b, 48 + g / 4 * 2), g % 4 * 3) & splat(7));
  }
  static SIMD_INLINE Sixteen sixteen(Block b, size_t s) {
    const Ints high = byte_at(b, 32 + s);
    return of_eights(codings::iq1_entries,
                     two_bytes_at(b, 2 * s) | ((high << 8 | high << 20) & in_halves(0x700)),
                     (high << 28 >> 31 & splat(0xFF)) | high << 24 >> 31 << 16);
  }
};

}  // namespace plumb::cpu::SIMD_NAMESPACE

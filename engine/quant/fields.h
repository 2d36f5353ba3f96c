#pragma once

#include <algorithm>

#include "quant/half.h"
#include "quant/tensor_type.h"

// The ways in which blocks pack small numbers. `at` is where a field starts, and `i` an element.
namespace plumb::codings {

inline int byte(const std::byte* at, size_t i) { return static_cast<int>(at[i]); }
inline float half(const std::byte* at) { return from_f16(load_u16(at)); }

// Runs of `run` bytes, each with its low nibbles first and then its high ones.
inline int nibble(const std::byte* at, size_t i, size_t run) {
  return byte(at, i / (2 * run) * run + i % run) >> 4 * (i / run % 2) & 15;
}
// Runs of 32 bytes, each with its lowest two bits first.
inline int two_bits(const std::byte* at, size_t i) {
  return byte(at, i / 128 * 32 + i % 32) >> 2 * (i / 32 % 4) & 3;
}
// One run of 32 bytes, with its lowest bits first.
inline int plane_bit(const std::byte* at, size_t i) { return byte(at, i % 32) >> i / 32 & 1; }
inline int bit(const std::byte* at, size_t i) { return byte(at, i / 8) >> i % 8 & 1; }

// IQ1_M's scale: an f16 in the top nibbles of four 16-bit words.
inline uint16_t scattered_half(const std::byte* at, bool big_endian = false) {
  int bits = 0;
  for (size_t i = 0; i < 4; ++i) bits |= byte(at, 2 * i + (big_endian ? 0 : 1)) >> 4 << 4 * i;
  return static_cast<uint16_t>(bits);
}

template <size_t Count, class Code>
void set_codes(IntegerBlock& out, const Code& code) {
  for (size_t i = 0; i < Count; ++i) out.codes[i] = static_cast<int8_t>(code(i));
}

// For groups of `Size` elements.
template <size_t Size, class Value>
void set_groups(int8_t (&groups)[IntegerBlock::groups], const Value& value) {
  for (size_t i = 0; i < IntegerBlock::groups; ++i) {
    groups[i] = static_cast<int8_t>(value(i * IntegerBlock::group_size / Size));
  }
}

}  // namespace plumb::codings

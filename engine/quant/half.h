#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

// The 16-bit and 8-bit float formats. Narrowing rounds to nearest, ties to even, as the hardware
// does.
namespace plumb {

inline float from_f16(uint16_t half) {
  const uint32_t sign = uint32_t{half & 0x8000U} << 16;
  const uint32_t magnitude = half & 0x7FFFU;
  uint32_t bits = (magnitude << 13) + ((127 - 15) << 23);
  if (magnitude >= 0x7C00) bits |= 0x7F800000;
  if (magnitude < 0x400) bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(sign | bits);
}

inline uint16_t to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  uint32_t half = 0;
  if (magnitude >= (127 + 16) << 23) {
    half = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
  } else if (magnitude < (127 - 14) << 23) {
    // The last place of 0.5 is that of a subnormal half, so the addition does the rounding.
    half = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF;
  } else {
    half = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  }
  return static_cast<uint16_t>((bits >> 16 & 0x8000) | half);
}

inline float from_bf16(uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16); }

inline uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return static_cast<uint16_t>(bits >> 16 | 0x40);
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

// OCP's E4M3, which has no infinity and one NaN. Its bits in an f16's places are worth 2^-8 of it.
inline float from_e4m3(std::byte code) {
  const auto bits = std::to_integer<uint32_t>(code);
  const uint32_t magnitude = (bits & 0x7F) == 0x7F ? 0x7E00 : (bits & 0x7F) << 7;
  return from_f16(static_cast<uint16_t>(bits >> 7 << 15 | magnitude)) * 256;
}

inline uint16_t load_u16(const std::byte* at) {
  uint16_t value = 0;
  std::memcpy(&value, at, sizeof(value));
  return value;
}

inline void store_u16(std::byte* at, uint16_t value) { std::memcpy(at, &value, sizeof(value)); }

}  // namespace plumb

#include "quant/encoders.h"

#include <algorithm>
#include <cmath>

#include "quant/half.h"

namespace plumb::codings {
namespace {

constexpr size_t block_size = 32;

// The first element of the largest magnitude, with its sign. A NaN beats every number.
float extreme(const float* x) {
  const auto magnitude = [](float value) { return std::bit_cast<int32_t>(value) & 0x7FFFFFFF; };
  int32_t largest = 0;
  for (size_t i = 0; i < block_size; ++i) largest = std::max(largest, magnitude(x[i]));
  return *std::find_if(x, x + block_size, [&](float value) { return magnitude(value) == largest; });
}

// Scales this small are stored as zero anyway, and their inverse would overflow.
float inverse(float scale) { return std::abs(scale) < 0x1p-100F ? 0 : 1 / scale; }

bool store_scale(std::byte* at, float scale) {
  store_u16(at, to_f16(scale));
  return std::isfinite(from_f16(load_u16(at)));
}

template <bool (*EncodeBlock)(const float*, std::byte*), size_t BlockBytes>
bool encode_blocks(std::span<const float> values, std::byte* out) {
  for (size_t at = 0; at < values.size(); at += block_size, out += BlockBytes) {
    if (!EncodeBlock(&values[at], out)) return false;
  }
  return true;
}

bool q4_0_block(const float* x, std::byte* block) {
  const float scale = extreme(x) / -8;
  if (!store_scale(block, scale)) return false;
  const float factor = inverse(scale);
  int codes[block_size];
  for (size_t i = 0; i < block_size; ++i) {
    codes[i] = std::min(15, static_cast<int>(x[i] * factor + 8.5F));
  }
  for (size_t i = 0; i < 16; ++i)
    block[2 + i] = static_cast<std::byte>(codes[i] | codes[16 + i] << 4);
  return true;
}

bool q8_0_block(const float* x, std::byte* block) {
  const float scale = std::abs(extreme(x)) / 127;
  if (!store_scale(block, scale)) return false;
  const float factor = inverse(scale);
  int8_t codes[block_size];
  for (size_t i = 0; i < block_size; ++i) {
    // Rounds halves away from zero, as std::round would, but without a call.
    const float scaled = x[i] * factor;
    codes[i] = static_cast<int8_t>(scaled + std::copysign(0x1.fffffep-2F, scaled));
  }
  std::memcpy(block + 2, codes, block_size);
  return true;
}

}  // namespace

bool encode_q4_0(std::span<const float> values, std::byte* out) {
  return encode_blocks<q4_0_block, 18>(values, out);
}

bool encode_q8_0(std::span<const float> values, std::byte* out) {
  return encode_blocks<q8_0_block, 34>(values, out);
}

}  // namespace plumb::codings

#include "quant/encoders.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "quant/half.h"

namespace plumb::codings {
namespace {

using Values = std::span<const float>;

// The first element of the largest magnitude, with its sign. A NaN beats every number.
float extreme(Values x) {
  const auto magnitude = [](float value) { return std::bit_cast<int32_t>(value) & 0x7FFFFFFF; };
  int32_t largest = 0;
  for (const float value : x) largest = std::max(largest, magnitude(value));
  return *std::ranges::find(x, largest, magnitude);
}

// Scales this small are stored as zero anyway, and their inverse would overflow.
float inverse(float scale) { return std::abs(scale) < 0x1p-100F ? 0 : 1 / scale; }

bool store_scale(std::byte* at, float scale) {
  store_u16(at, to_f16(scale));
  return std::isfinite(from_f16(load_u16(at)));
}

// The nearest of 0 to `top`.
int nearest(float value, int top) {
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is not negative, and this vectorizes.
  return static_cast<int>(std::min(std::max(value, 0.F), static_cast<float>(top)) + 0.5F);
}

// The inverses of the readers in fields.h. They add to a block that starts as zeros.
void put(std::byte* at, size_t index, int value) { at[index] |= static_cast<std::byte>(value); }
void put_nibble(std::byte* at, size_t i, size_t run, int code) {
  put(at, i / (2 * run) * run + i % run, (code & 15) << 4 * (i / run % 2));
}

// Codes for the values step * code - min.
struct Grid {
  float step = 0;
  float min = 0;
};

// Tries some grids around the one that just spans the values, improves each by least squares, and
// keeps the best. With `zero`, that code stands for 0; without, the min is free, but not negative.
Grid fit_grid(Values x, int top, int zero) {
  const auto count = static_cast<float>(x.size());
  const float low = zero != 0 ? 0 : std::min(0.F, std::ranges::min(x));
  const float span = zero != 0 ? -extreme(x) : std::ranges::max(x) - low;
  float sum = 0;
  for (const float value : x) sum += value;
  Grid best{0, -low};
  float best_gain = -1;
  for (const float more : {0.F, -0.8F, -0.4F, 0.4F, 0.8F}) {
    const float factor = (static_cast<float>(zero != 0 ? zero : top) + more) * inverse(span);
    int codes = 0;
    int squares = 0;
    float products = 0;
    for (const float value : x) {
      const int code = nearest((value - low) * factor + static_cast<float>(zero), top) - zero;
      codes += code;
      squares += code * code;
      products += static_cast<float>(code) * value;
    }
    const auto total = static_cast<float>(codes);
    const float spread = count * static_cast<float>(squares) - total * total;
    Grid grid{(count * products - total * sum) * inverse(spread)};
    grid.min = (grid.step * total - sum) / count;
    if (zero != 0 || grid.min < 0) grid = {products * inverse(static_cast<float>(squares)), 0};
    const float gain =
        grid.step * products - grid.min * sum;  // What it takes off the squared error.
    if (gain > best_gain) {
      best = grid;
      best_gain = gain;
    }
  }
  return best;
}

template <int Bits, bool HasMin>
bool small_block(Values x, std::byte* block) {
  constexpr int top = (1 << Bits) - 1;
  constexpr float zero = HasMin ? 0 : 1 << (Bits - 1);
  const float low = HasMin ? std::ranges::min(x) : 0;
  const float scale = HasMin ? (std::ranges::max(x) - low) / top : extreme(x) / -zero;
  if (!store_scale(block, scale) || (HasMin && !store_scale(block + 2, low))) return false;
  std::byte* high_bits = block + (HasMin ? 4 : 2);
  std::byte* nibbles = high_bits + (Bits == 5 ? 4 : 0);
  const float factor = inverse(scale);
  int codes[32];
  for (size_t i = 0; i < 32; ++i) {
    codes[i] = std::min(top, static_cast<int>((x[i] - low) * factor + (zero + 0.5F)));
  }
  for (size_t i = 0; i < 16; ++i) put(nibbles, i, (codes[i] & 15) | codes[16 + i] << 4);
  for (size_t i = 0; Bits == 5 && i < 32; ++i) put(high_bits, i / 8, codes[i] >> 4 << i % 8);
  return true;
}

bool q8_0_block(Values x, std::byte* block) {
  const float scale = std::abs(extreme(x)) / 127;
  if (!store_scale(block, scale)) return false;
  const float factor = inverse(scale);
  int8_t codes[32];
  for (size_t i = 0; i < 32; ++i) {
    // Rounds halves away from zero, as std::round would, but without a call.
    const float scaled = x[i] * factor;
    codes[i] = static_cast<int8_t>(scaled + std::copysign(0x1.fffffep-2F, scaled));
  }
  std::memcpy(block + 2, codes, sizeof(codes));
  return true;
}

template <int Bits>
bool six_bit_groups_block(Values x, std::byte* block) {
  constexpr int top = (1 << Bits) - 1;
  std::array<float, 8> wanted[2];  // Steps, and mins.
  for (size_t g = 0; g < 8; ++g) {
    const Grid grid = fit_grid(x.subspan(32 * g, 32), top, 0);
    wanted[0][g] = grid.step;
    wanted[1][g] = grid.min;
  }
  for (size_t is_min = 0; is_min < 2; ++is_min) {
    if (!store_scale(block + 2 * is_min, std::ranges::max(wanted[is_min]) / 63)) return false;
    const float scale = from_f16(load_u16(block + 2 * is_min));
    for (size_t g = 0; g < 8; ++g) {
      const int value = nearest(wanted[is_min][g] * inverse(scale), 63);
      wanted[is_min][g] = scale * static_cast<float>(value);
      put(block + 4 + 4 * is_min, g % 4, g < 4 ? value : value >> 4 << 6);
      if (g >= 4) put_nibble(block + 12, g % 4 + 4 * is_min, 4, value);
    }
  }
  for (size_t g = 0; g < 8; ++g) {
    const float factor = inverse(wanted[0][g]);
    for (size_t i = 32 * g; i < 32 * g + 32; ++i) {
      const int code = nearest((x[i] + wanted[1][g]) * factor, top);
      put_nibble(block + (Bits == 5 ? 48 : 16), i, 32, code);
      if (Bits == 5) put(block + 16, i % 32, code >> 4 << g);
    }
  }
  return true;
}

bool q6_k_block(Values x, std::byte* block) {
  std::array<float, 16> wanted{};
  for (size_t g = 0; g < 16; ++g) wanted[g] = fit_grid(x.subspan(16 * g, 16), 63, 32).step;
  if (!store_scale(block + 208, extreme(wanted) / -128)) return false;
  const float scale = from_f16(load_u16(block + 208));
  for (size_t g = 0; g < 16; ++g) {
    const int step = nearest(wanted[g] * inverse(scale) + 128, 255) - 128;
    put(block + 192, g, step);
    const float factor = inverse(scale * static_cast<float>(step));
    for (size_t i = 16 * g; i < 16 * g + 16; ++i) {
      const int code = nearest(x[i] * factor + 32, 63);
      put_nibble(block, i, 64, code);
      put(block + 128, i / 128 * 32 + i % 32, code >> 4 << 2 * (i / 32 % 4));
    }
  }
  return true;
}

template <bool (*EncodeBlock)(Values, std::byte*), size_t Elements, size_t Bytes>
bool encode_blocks(Values values, std::byte* out) {
  for (size_t at = 0; at < values.size(); at += Elements, out += Bytes) {
    const Values x = values.subspan(at, Elements);
    std::fill_n(out, Bytes, std::byte{});
    // No scale can represent 1e12, and below that no sum overflows. Q8_0 does its own check, which
    // leaves a non-finite scale in the block; the KV cache relies on that.
    if (EncodeBlock != q8_0_block && !(std::abs(extreme(x)) < 1e12F)) return false;
    if (!EncodeBlock(x, out)) return false;
  }
  return true;
}

}  // namespace

// clang-format off
bool encode_q4_0(Values x, std::byte* out) { return encode_blocks<small_block<4, false>, 32, 18>(x, out); }
bool encode_q4_1(Values x, std::byte* out) { return encode_blocks<small_block<4, true>, 32, 20>(x, out); }
bool encode_q5_0(Values x, std::byte* out) { return encode_blocks<small_block<5, false>, 32, 22>(x, out); }
bool encode_q5_1(Values x, std::byte* out) { return encode_blocks<small_block<5, true>, 32, 24>(x, out); }
bool encode_q8_0(Values x, std::byte* out) { return encode_blocks<q8_0_block, 32, 34>(x, out); }
bool encode_q4_k(Values x, std::byte* out) { return encode_blocks<six_bit_groups_block<4>, 256, 144>(x, out); }
bool encode_q5_k(Values x, std::byte* out) { return encode_blocks<six_bit_groups_block<5>, 256, 176>(x, out); }
bool encode_q6_k(Values x, std::byte* out) { return encode_blocks<q6_k_block, 256, 210>(x, out); }
// clang-format on

}  // namespace plumb::codings

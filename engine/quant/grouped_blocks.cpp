// The types with super-blocks of 256 weights, whose groups each have a small integer scale (step).
#include "quant/code_tables.h"
#include "quant/codings.h"
#include "quant/encoders.h"
#include "quant/fields.h"

namespace plumb::codings {
namespace {

void unpack_q2_k(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b + 80);
  out.min_scale = half(b + 82);
  set_groups<16>(out.steps, [b](size_t g) { return byte(b, g) & 15; });
  set_groups<16>(out.mins, [b](size_t g) { return byte(b, g) >> 4; });
  set_codes<256>(out, [b](size_t i) { return two_bits(b + 16, i); });
}

void unpack_q3_k(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b + 108);
  set_groups<16>(out.steps, [b](size_t g) {
    return nibble(b + 96, g, 8) + 16 * (byte(b + 104, g % 4) >> 2 * (g / 4) & 3) - 32;
  });
  set_codes<256>(out, [b](size_t i) { return two_bits(b + 32, i) + 4 * plane_bit(b, i) - 4; });
}

// Four steps and four mins have a byte each. Their top bits, and four more bytes, hold the rest.
void unpack_six_bit_groups(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b);
  out.min_scale = half(b + 2);
  const auto six_bits = [b](size_t g, size_t is_min) {
    const int own = byte(b + 4 + 4 * is_min, g % 4);
    return g < 4 ? own & 63 : nibble(b + 12, g % 4 + 4 * is_min, 4) + 16 * (own >> 6);
  };
  set_groups<32>(out.steps, [&](size_t g) { return six_bits(g, 0); });
  set_groups<32>(out.mins, [&](size_t g) { return six_bits(g, 1); });
}

void unpack_q4_k(const std::byte* b, IntegerBlock& out) {
  unpack_six_bit_groups(b, out);
  set_codes<256>(out, [b](size_t i) { return nibble(b + 16, i, 32); });
}

void unpack_q5_k(const std::byte* b, IntegerBlock& out) {
  unpack_six_bit_groups(b, out);
  set_codes<256>(out, [b](size_t i) { return nibble(b + 48, i, 32) + 16 * plane_bit(b + 16, i); });
}

void unpack_q6_k(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b + 208);
  std::memcpy(out.steps, b + 192, 16);
  set_codes<256>(out, [b](size_t i) { return nibble(b, i, 64) + 16 * two_bits(b + 128, i) - 32; });
}

void unpack_iq4_xs(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b);
  set_groups<32>(out.steps, [b](size_t g) {
    return nibble(b + 4, g, 1) + 16 * (load_u16(b + 2) >> 2 * g & 3) - 32;
  });
  set_codes<256>(out, [b](size_t i) { return nonlinear_values[nibble(b + 8, i, 16)]; });
}

}  // namespace

// clang-format off
const Coding q2_k{.unpack = unpack_q2_k, .has_mins = true, .numbers = {{80, 2}, {82, 2}}, .file_type = 10};
const Coding q3_k{.unpack = unpack_q3_k, .numbers = {{108, 2}}, .file_type = 11};
const Coding q4_k{.unpack = unpack_q4_k, .has_mins = true, .numbers = {{0, 2}, {2, 2}}, .encode = encode_q4_k, .file_type = 14};
const Coding q5_k{.unpack = unpack_q5_k, .has_mins = true, .numbers = {{0, 2}, {2, 2}}, .encode = encode_q5_k, .file_type = 16};
const Coding q6_k{.unpack = unpack_q6_k, .numbers = {{208, 2}}, .encode = encode_q6_k, .file_type = 18};
const Coding iq4_xs{.unpack = unpack_iq4_xs, .numbers = {{0, 2}, {2, 2}}, .file_type = 30};
// clang-format on

}  // namespace plumb::codings

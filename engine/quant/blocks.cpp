// The types whose scales are floats alone.
#include <cmath>

#include "quant/code_tables.h"
#include "quant/codings.h"
#include "quant/encoders.h"
#include "quant/fields.h"

namespace plumb::codings {
namespace {

void unpack_q4_0(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b);
  set_codes<32>(out, [b](size_t i) { return nibble(b + 2, i, 16) - 8; });
}

void unpack_q4_1(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b);
  out.min_scale = -half(b + 2);
  set_codes<32>(out, [b](size_t i) { return nibble(b + 4, i, 16); });
}

void unpack_q5_0(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b);
  set_codes<32>(out, [b](size_t i) { return nibble(b + 6, i, 16) + 16 * bit(b + 2, i) - 16; });
}

void unpack_q5_1(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b);
  out.min_scale = -half(b + 2);
  set_codes<32>(out, [b](size_t i) { return nibble(b + 8, i, 16) + 16 * bit(b + 4, i); });
}

void unpack_q8_0(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b);
  std::memcpy(out.codes, b + 2, 32);
}

void unpack_iq4_nl(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b);
  set_codes<32>(out, [b](size_t i) { return nonlinear_values[nibble(b + 2, i, 16)]; });
}

void unpack_mxfp4(const std::byte* b, IntegerBlock& out) {
  out.scale = std::ldexp(1.F, byte(b, 0) - 128);
  set_codes<32>(out, [b](size_t i) { return doubled_fp4_values[nibble(b + 1, i, 16)]; });
}

// The scales have no sign. ggml reads one that is NaN as a number, which would hide damage.
void unpack_nvfp4(const std::byte* b, IntegerBlock& out) {
  for (size_t g = 0; g < 4; ++g) out.group_scales[g] = std::abs(from_e4m3(b[g])) / 2;
  set_codes<64>(out, [b](size_t i) { return doubled_fp4_values[nibble(b + 4, i, 8)]; });
}

void unpack_q1_0(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b);
  set_codes<128>(out, [b](size_t i) { return 2 * bit(b + 2, i) - 1; });
}

void unpack_q2_0(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b);
  set_codes<64>(out, [b](size_t i) { return (byte(b + 2, i / 4) >> 2 * (i % 4) & 3) - 1; });
}

// A byte is a fraction of 256 whose first digits in base 3 are the codes.
void unpack_tq1_0(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b + 52);
  const auto digit = [](const std::byte* at, size_t i, size_t run) {
    constexpr int powers[] = {1, 3, 9, 27, 81};
    return ((byte(at, i % run) * powers[i / run] & 255) * 3 >> 8) - 1;
  };
  set_codes<256>(out, [&](size_t i) {
    if (i < 160) return digit(b, i, 32);
    return i < 240 ? digit(b + 32, i - 160, 16) : digit(b + 48, i - 240, 4);
  });
}

void unpack_tq2_0(const std::byte* b, IntegerBlock& out) {
  out.scale = half(b + 64);
  set_codes<256>(out, [b](size_t i) { return two_bits(b, i) - 1; });
}

}  // namespace

// clang-format off
const Coding q4_0{.unpack = unpack_q4_0, .numbers = {{0, 2}}, .encode = encode_q4_0, .file_type = 2};
const Coding q4_1{.unpack = unpack_q4_1, .has_mins = true, .numbers = {{0, 2}, {2, 2}}, .encode = encode_q4_1, .file_type = 3};
const Coding q5_0{.unpack = unpack_q5_0, .numbers = {{0, 2}, {2, 4}}, .encode = encode_q5_0, .file_type = 8};
const Coding q5_1{.unpack = unpack_q5_1, .has_mins = true, .numbers = {{0, 2}, {2, 2}, {4, 4}}, .encode = encode_q5_1, .file_type = 9};
const Coding q8_0{.unpack = unpack_q8_0, .numbers = {{0, 2}}, .encode = encode_q8_0, .file_type = 7};
const Coding iq4_nl{.unpack = unpack_iq4_nl, .numbers = {{0, 2}}, .file_type = 25};
const Coding mxfp4{.unpack = unpack_mxfp4, .file_type = 38};
const Coding nvfp4{.unpack = unpack_nvfp4, .scales_groups = true, .file_type = 39};
const Coding q1_0{.unpack = unpack_q1_0, .numbers = {{0, 2}}, .file_type = 40};
const Coding q2_0{.unpack = unpack_q2_0, .numbers = {{0, 2}}, .file_type = 41};
const Coding tq1_0{.unpack = unpack_tq1_0, .numbers = {{52, 2}}, .file_type = 36};
const Coding tq2_0{.unpack = unpack_tq2_0, .numbers = {{64, 2}}, .file_type = 37};
// clang-format on

}  // namespace plumb::codings

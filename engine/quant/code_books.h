#pragma once

#include <cstdint>

// The IQ1, IQ2 and IQ3 types store indices into code books ("grids" in ggml), whose entries are the
// levels of 4 or 8 weights. A level, with a sign as bit 3, selects one of the type's 16 values.
//
// An entry has the nibbles of the weights 0, 2, 1 and 3, so that one shift brings them to four
// bytes. Of 8 weights, a nibble has two bits for weight i, and above them two for weight i + 4.
namespace plumb::codings {

extern const uint16_t iq1_entries[2048];
extern const uint16_t iq2_xxs_entries[256];
extern const uint16_t iq2_xs_entries[512];
extern const uint16_t iq2_s_entries[1024];
extern const uint16_t iq3_xxs_entries[256];
extern const uint16_t iq3_s_entries[512];

// clang-format off
// In eighths. Here the sign is that of a shift by one eighth.
constexpr int8_t iq1_values[16] = {-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7};
constexpr int8_t iq2_values[16] = {8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43};
constexpr int8_t iq3_xxs_values[16] = {4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62};
constexpr int8_t iq3_s_values[16] = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};
// clang-format on

}  // namespace plumb::codings

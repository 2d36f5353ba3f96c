#pragma once

#include <cstdint>

// What the sixteen codes stand for, in the types that look them up.
namespace plumb::codings {

// clang-format off
constexpr int8_t nonlinear_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
// Twice the values of the 4-bit float E2M1.
constexpr int8_t doubled_fp4_values[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
// clang-format on

}  // namespace plumb::codings

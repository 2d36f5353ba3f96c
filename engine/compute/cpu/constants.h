#pragma once

#include <cstdint>

namespace plumb::cpu {

using uint = uint32_t;  // NOLINT(*-identifier-naming): as in GLSL.

#define CONSTANT constexpr
#include "compute/constants.inc"
#undef CONSTANT

}  // namespace plumb::cpu

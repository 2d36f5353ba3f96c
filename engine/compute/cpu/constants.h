#pragma once

namespace plumb::cpu {

#define CONSTANT constexpr
#include "compute/constants.inc"
#undef CONSTANT

}  // namespace plumb::cpu

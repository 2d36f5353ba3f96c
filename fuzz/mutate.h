#pragma once

#include "fuzz/targets.h"

namespace plumb::fuzz {

// Aims one count, size or offset at a power of two that integers break at, or cuts a file at a
// field. Blind mutations would rarely hit those.
void aim_at_a_boundary(Files& files, uint64_t seed);

}  // namespace plumb::fuzz

#pragma once

#include "fuzz/seeds.h"

namespace plumb::fuzz {

// The first file and the last are the two that `plumb diff` is given.
bool compare_traces(const Files& files);

void add_trace_seeds(Seeds& seeds);

}  // namespace plumb::fuzz

#pragma once

#include "fuzz/seeds.h"

namespace plumb::fuzz {

// Each file is one that `plumb report` is given.
bool report_results(const Files& files);

void add_result_seeds(Seeds& seeds);

}  // namespace plumb::fuzz

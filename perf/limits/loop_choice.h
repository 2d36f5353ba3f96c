#pragma once

#include <string_view>

#include "base/result.h"
#include "perf/limits/peak_loops.h"

namespace plumb::peak {

// Fails unless this processor runs `isa`, which may be "auto".
Result<Loops> choose_loops(std::string_view isa);

}  // namespace plumb::peak

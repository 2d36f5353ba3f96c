#pragma once

#include <string_view>
#include <vector>

#include "base/result.h"

namespace plumb {

// Integers separated by commas or white space, perhaps in brackets as JSON and Python write them.
Result<std::vector<int64_t>> parse_integers(std::string_view text, std::string_view flag);

}  // namespace plumb

#pragma once

#include <cstdint>

namespace plumb {

using TokenId = uint32_t;

}  // namespace plumb

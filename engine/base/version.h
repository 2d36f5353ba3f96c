#pragma once

#include <string_view>

namespace plumb {

std::string_view version();

}  // namespace plumb

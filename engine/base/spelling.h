#pragma once

#include <cstddef>
#include <string_view>

namespace plumb {

// The fewest letters to add, drop, change or swap with a neighbour.
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace plumb

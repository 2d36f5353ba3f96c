#pragma once

#include <cstddef>
#include <string_view>

namespace plumb {

// Edit distance: the fewest insertions, deletions, substitutions and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace plumb

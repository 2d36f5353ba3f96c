#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace plumb {

// The bytes of a text from `begin` up to, but not including, `end`.
struct TextRange {
  size_t begin = 0;
  size_t end = 0;
};

// `ranges` are in order, and neither empty nor overlapping.
inline bool overlaps(std::span<const TextRange> ranges, TextRange range) {
  const auto next = std::ranges::upper_bound(ranges, range.begin, {}, &TextRange::end);
  return next != ranges.end() && next->begin < range.end;
}

}  // namespace plumb

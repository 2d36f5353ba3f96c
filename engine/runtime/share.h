#pragma once

#include <span>
#include <vector>

#include "base/sizes.h"
#include "model/shape.h"

namespace plumb {

// The output rows that a shard owns, of every matrix. Any of them may be empty.
struct Share {
  Range residual;
  Range heads;
  Range kv_heads;  // Those that its query heads read; neighbours may both hold one.
  Range hidden;
  Range vocabulary;
};

// One share for each of `proportions`, which are not negative and not all zero.
std::vector<Share> divide_rows(const Shape& shape, std::span<const double> proportions);

}  // namespace plumb

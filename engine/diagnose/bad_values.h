#pragma once

#include "diagnose/weight_map.h"

// Values and scales that are not finite, or far too large.
namespace plumb {

// Statistics of the floats in part of a tensor. Offsets are in the file.
struct ValueTally {
  uint64_t non_finite = 0;
  Range non_finite_bytes;  // From the first such unit to the end of the last.

  uint16_t largest = 0;  // Kept only if it is large enough to be an outlier.
  uint64_t largest_at = 0;

  // Of evenly spaced samples that are not zero. Integers add up the same in any grouping.
  int64_t exponent_sum = 0;
  int64_t samples = 0;

  // Both take what comes next in the tensor. `units` are whole, and start at `offset`.
  void scan(const MappedTensor& tensor, uint64_t offset, std::span<const std::byte> units);
  void sample(const MappedTensor& tensor, uint64_t offset, std::span<const std::byte> units);

  void add(const ValueTally& other);  // Of another part, in any order.
};

// `tallies` has one entry for each tensor of `map`.
Findings value_findings(const WeightMap& map, std::span<const ValueTally> tallies);

}  // namespace plumb

#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plumb {

// Rotary position embedding. Pair j of a head is its elements j and j + pairs; it turns by
// position * base^(-j / pairs) / divisors[j].
struct Rope {
  float base = 10000;
  std::vector<float> divisors;  // One for each pair, or none.
};

struct Llama3Scaling {
  double factor;
  double low_frequency_factor;
  double high_frequency_factor;
  double original_context;
};

// Llama 3.1 slows long wavelengths by `factor`, leaves short ones, and blends those between.
std::vector<float> llama3_divisors(float base, uint64_t pairs, const Llama3Scaling& scaling);

class RopeAngles {
 public:
  RopeAngles(const Rope& rope, uint64_t pairs);

  // The cosines of all pairs, then their sines.
  void at(uint64_t position, std::span<float> out) const;

 private:
  std::vector<float> frequencies_;
};

}  // namespace plumb

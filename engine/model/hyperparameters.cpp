#include "model/hyperparameters.h"

#include <algorithm>
#include <cmath>

namespace plumb {

std::vector<bool> layer_pattern(uint64_t layers, uint64_t period) {
  std::vector<bool> pattern(layers);
  for (uint64_t i = 0; i < layers; ++i) pattern[i] = period == 0 || (i + 1) % period != 0;
  return pattern;
}

std::optional<uint64_t> period_of(const std::vector<bool>& pattern) {
  const uint64_t period = std::find(pattern.begin(), pattern.end(), false) - pattern.begin() + 1;
  return pattern == layer_pattern(pattern.size(), period) ? std::optional(period) : std::nullopt;
}

float inverse_root(double value) { return 1 / std::sqrt(static_cast<float>(value)); }

float Hyperparameters::score_scale() const {
  return own_score_scale.value_or(inverse_root(static_cast<double>(head_size)));
}

}  // namespace plumb

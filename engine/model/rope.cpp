#include "model/rope.h"

#include <algorithm>
#include <numbers>

#include "base/portable_math.h"

namespace plumb {
namespace {

// Frequencies and angles are rounded to f32 just where transformers rounds them: at position
// 10,000 that rounding moves an angle by 1e-3, and models were trained with it.
float plain_frequency(float base, uint64_t pair, uint64_t pairs) {
  const float exponent = static_cast<float>(pair) / static_cast<float>(pairs);
  return 1 / static_cast<float>(portable::pow(base, exponent));
}

}  // namespace

std::vector<float> llama3_divisors(float base, uint64_t pairs, const Llama3Scaling& scaling) {
  std::vector<float> divisors(pairs);
  for (uint64_t j = 0; j < pairs; ++j) {
    const double turns =
        scaling.original_context * plain_frequency(base, j, pairs) / (2 * std::numbers::pi);
    const double above_low = turns - scaling.low_frequency_factor;
    const double band = scaling.high_frequency_factor - scaling.low_frequency_factor;
    const double kept = above_low >= band ? 1 : std::max(0.0, above_low / band);
    divisors[j] = static_cast<float>(1 / ((1 - kept) / scaling.factor + kept));
  }
  return divisors;
}

RopeAngles::RopeAngles(const Rope& rope, uint64_t pairs) : frequencies_(pairs) {
  for (uint64_t j = 0; j < pairs; ++j) {
    frequencies_[j] = plain_frequency(rope.base, j, pairs);
    if (!rope.divisors.empty()) frequencies_[j] /= rope.divisors[j];
  }
}

void RopeAngles::at(uint64_t position, std::span<float> out) const {
  const size_t pairs = frequencies_.size();
  for (size_t j = 0; j < pairs; ++j) {
    const auto [sin, cos] = portable::sin_cos(static_cast<float>(position) * frequencies_[j]);
    out[j] = static_cast<float>(cos);
    out[pairs + j] = static_cast<float>(sin);
  }
}

}  // namespace plumb

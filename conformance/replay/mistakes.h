#pragma once

#include <string>
#include <vector>

#include "conformance/replay/replay.h"

namespace plumb {

// Something that engines often get wrong, and how to reproduce it on the reference.
struct Mistake {
  std::string name;
  std::string fix;
  std::function<std::string(double value)> describe;
  std::function<Variation(double value)> variation;
  std::vector<double> guesses = {0};  // Of its value.
  std::optional<double> right = {};   // The model's own value, if any positive value is possible.
};

struct Circumstances {
  std::optional<TokenId> bos;
  std::span<const TokenId> ids;
  Range first_wrong;  // Where the results start to be wrong, as far as is known.
};

// Those that can happen with this model, the likeliest first.
std::vector<Mistake> usual_mistakes(const ModelConfig& config, const Circumstances& circumstances);

// In the layers that slide.
void set_window(ModelConfig& config, uint64_t size);

// Activations beyond 65504 become infinite, or with `saturates` are clamped.
Variation overflowing_f16(bool saturates);

// A rope that rotates element `place(i, run)` of each head instead of element i, by the angle of
// position `seen(position)`. `run` is how many elements turn in that layer. Not for latent
// attention.
using RopePlace = std::function<uint64_t(uint64_t i, uint64_t run)>;
Variation rotating(const ModelConfig& config, RopePlace place,
                   std::function<uint64_t(uint64_t)> seen);

}  // namespace plumb

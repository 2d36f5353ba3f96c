#pragma once

#include <cstdint>
#include <span>

#include "base/token_id.h"

namespace plumb {

struct Sampling {
  double temperature = 0;  // 0 takes the best token.
  uint64_t top_k = 0;      // 0 keeps all.
  double top_p = 1;        // Of what top_k keeps.
  uint64_t seed = 0;
};

// The logarithm of the softmax's denominator.
double log_sum_exp(std::span<const float> logits);

// The token at `position`: a pure function of its arguments, the same on every host. Of tokens with
// equal logits, the lower id ranks first. `logits` are finite.
TokenId sample(std::span<const float> logits, const Sampling& sampling, uint64_t position);

}  // namespace plumb

#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/token_id.h"

namespace plumb {

struct Sampling {
  double temperature = 0;  // 0 is greedy.
  uint64_t top_k = 0;      // 0 keeps all.
  double top_p = 1;        // Applied after top_k.
  uint64_t seed = 0;
};

// Changes to the logits before sampling, as OpenAI's API defines them.
struct LogitPenalties {
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::vector<std::pair<TokenId, float>> bias;

  bool is_none() const { return presence_penalty == 0 && frequency_penalty == 0 && bias.empty(); }
};

// All ids are below the size of `logits`.
std::vector<float> penalized(std::span<const float> logits, const LogitPenalties& penalties,
                             std::span<const TokenId> generated);

struct RankedToken {
  TokenId id = 0;
  double logprob = 0;
};

// The logprob of one token, and the top alternatives in descending order.
struct Logprobs {
  double logprob = 0;
  std::vector<RankedToken> best;
};
Logprobs logprobs_of(std::span<const float> logits, TokenId token, size_t alternatives);

// The logarithm of the softmax's denominator.
double log_sum_exp(std::span<const float> logits);

// The token at `position`: a pure function of its arguments, the same on every host. Of tokens with
// equal logits, the lower id ranks first. `logits` are finite.
TokenId sample(std::span<const float> logits, const Sampling& sampling, uint64_t position);

}  // namespace plumb

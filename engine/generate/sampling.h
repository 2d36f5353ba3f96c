#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/token_id.h"
#include "runtime/logits.h"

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
};

// What they come to after `generated`, for the ids below `vocabulary`.
std::vector<LogitChange> logit_changes(const LogitPenalties& penalties,
                                       std::span<const TokenId> generated, uint64_t vocabulary);

struct RankedToken {
  TokenId id = 0;
  double logprob = 0;
};

// The logprob of one token, and the top alternatives in descending order.
struct Logprobs {
  double logprob = 0;
  std::vector<RankedToken> best;
};
Result<Logprobs> logprobs_of(Logits& logits, TokenId token, uint64_t alternatives);

// The logarithm of the softmax's denominator, in doubles throughout: for perplexity and goldens.
double log_sum_exp(std::span<const float> logits);

struct NewToken {
  TokenId id = 0;
  Logprobs logprobs;  // From the raw logits, before temperature and penalties.
};

// The token at `position`, with logprobs if `alternatives` is set: a pure function of its
// arguments, the same on every host and device. Of tokens with equal logits, the lower id ranks
// first. It asks the device once, and reads the whole row only if the candidates are too few or too
// many.
Result<NewToken> sample(Logits& logits, const Sampling& sampling, uint64_t position,
                        std::span<const LogitChange> changes = {},
                        std::optional<uint64_t> alternatives = {});

}  // namespace plumb

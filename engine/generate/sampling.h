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
  double min_p = 0;  // A share of the best token's probability. Applied after top_p.
};

// Changes to the logits before sampling. The first three are as OpenAI's API defines them.
struct LogitPenalties {
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::vector<std::pair<TokenId, float>> bias;
  // Divides the positive logits of tokens among the last `repeat_last_n`, the prompt's too, and
  // multiplies the negative ones.
  double repeat_penalty = 1;
  uint64_t repeat_last_n = 64;
};

// What they come to after `tokens`, of which the last `generated` are the reply. Only a repeat
// penalty reads the row.
Result<std::vector<LogitChange>> logit_changes(const LogitPenalties& penalties,
                                               std::span<const TokenId> tokens, size_t generated,
                                               Logits& logits);

// The tokens that may come next.
class TokenFilter {
 public:
  virtual ~TokenFilter() = default;

  virtual Result<bool> allows(TokenId id) = 0;
  virtual Result<std::span<const uint32_t>> mask() = 0;  // A bit for each id. It costs far more.
};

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
// many. A `filter` comes before the cuts, and needs the row unless there are none and it allows the
// token that is drawn without it.
Result<NewToken> sample(Logits& logits, const Sampling& sampling, uint64_t position,
                        std::span<const LogitChange> changes = {},
                        std::optional<uint64_t> alternatives = {}, TokenFilter* filter = nullptr);

}  // namespace plumb

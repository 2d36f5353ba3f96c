#pragma once

#include <map>
#include <vector>

#include "base/token_id.h"
#include "model/model.h"

namespace plumb {

struct NgramTable {
  // The token that follows some last tokens. The longest context that fits counts, and the empty
  // one must be there.
  using Rules = std::map<std::vector<TokenId>, TokenId>;

  // Rules for sequences that have the token `cue` anywhere.
  struct Cued {
    TokenId cue = 0;
    bool outranks = false;  // Without this, a sequence should not have two different cues.
    Rules rules;
  };

  Rules uncued;
  std::vector<Cued> cued;
  std::vector<TokenId> fallbacks;  // The next best tokens, in order; at most 8.
  std::vector<TokenId> avoided;    // The worst.
};

// A Llama of one layer that follows the table. Its token leads the next by about 100 in the logits,
// in F16 and Q8_0 too. Fails if the table is too large.
Result<Model> ngram_model(const NgramTable& table, uint64_t vocabulary);

}  // namespace plumb

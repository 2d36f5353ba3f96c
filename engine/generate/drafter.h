#pragma once

#include "generate/sequence.h"
#include "runtime/engine.h"

namespace plumb {

// A smaller model with the same tokenizer, context and number of sequences.
struct DraftModel {
  Engine* engine = nullptr;
  uint64_t most_tokens = 0;  // To guess at once.
};

struct Engines {
  std::unique_ptr<Engine> target;
  std::unique_ptr<Engine> draft;  // May be null.
  uint64_t draft_tokens = 0;

  DraftModel draft_model() const { return {draft.get(), draft_tokens}; }
};

struct DraftRequest {
  Sequence* seq;
  uint32_t sequence;
  uint64_t count;
  uint64_t reusable_tokens;  // At most so much of the draft's cache is kept.
};

// Appends up to `count` guesses to the tokens of each continuation. A guess is drawn with the
// random number that the real token will be drawn with, so the two agree as far as the models do.
Status append_draft_tokens(Engine& draft, uint64_t target_vocabulary,
                           std::vector<DraftRequest> orders);

}  // namespace plumb

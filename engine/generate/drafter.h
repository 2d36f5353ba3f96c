#pragma once

#include "generate/sequence.h"
#include "runtime/engine.h"

namespace plumb {

// For speculative decoding: a smaller model with the same tokenizer, context and number of
// sequences.
struct DraftModel {
  Engine* engine = nullptr;
  uint64_t most_tokens = 0;  // The most draft tokens in a step.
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
  uint64_t reusable_tokens;  // At most this many tokens of the draft's cache are reused.
  std::span<const WantedSnapshot> snapshots;  // As the target model takes them in the prompt.
};

// Appends up to `count` draft tokens to each sequence. Each is sampled with the random number that
// the target model will use at that position, so the two agree as far as the models do.
Status append_draft_tokens(Engine& draft, uint64_t target_vocabulary,
                           std::vector<DraftRequest> orders);

}  // namespace plumb

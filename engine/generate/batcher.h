#pragma once

#include "generate/cached_prompt.h"
#include "generate/drafter.h"

namespace plumb {

// Continuous batching: every step moves all its continuations on in the same passes, and between
// steps they may come and go. Neither company, nor a reused cache, nor a draft changes a token.
class Batcher {
 public:
  // A step runs at most `prompt_piece` tokens of prompts, and fewer while others wait for a token.
  explicit Batcher(Engine& engine, DraftModel draft = {}, uint64_t prompt_piece = UINT64_MAX);

  bool has_room() const;

  // There is room. `seq` stays where it is until it is over or removed. A prompt that the
  // engine cannot take is its fault, and it is over at once.
  void add(Sequence& seq);
  void remove(const Sequence& seq);

  // A failure is the engine's, and ends every continuation.
  Status step();

 private:
  struct Slot {
    Sequence* taken_by = nullptr;
    uint64_t turn = 0;  // When it was last taken.
    uint64_t done = 0;  // Tokens in the cache.
    uint64_t guesses = 0;
    CachedPrompt cached;
    uint64_t draft_reusable = UINT64_MAX;  // The draft's cache may be another client's beyond it.
    std::vector<TokenId> ids;              // These two are of the step under way.
    std::vector<uint64_t> wanted;
  };

  uint64_t matching_tokens(const Generation& job, uint32_t slot) const;
  uint32_t slot_for(const Generation& job) const;
  static void release(Slot& slot);
  std::vector<uint32_t> busy_slots() const;
  Status plan_tokens(std::span<const uint32_t> generating);
  uint64_t plan_prompt(Slot& slot, uint64_t most) const;
  void take_logits(Slot& slot, uint64_t position, std::span<const float> logits) const;
  Status run_step();

  Engine& engine_;
  DraftModel draft_;
  uint64_t prompt_piece_;
  std::vector<Slot> slots_;  // One for each of the engine's sequences.
  uint64_t turns_ = 0;
};

}  // namespace plumb

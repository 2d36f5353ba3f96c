#pragma once

#include <list>

#include "generate/cached_prompt.h"
#include "generate/drafts/drafter.h"
#include "generate/drafts/guess_controller.h"
#include "generate/pipeline_costs.h"
#include "platform/process.h"

namespace plumb {

// For speculative decoding.
struct Drafting {
  Drafter* drafter = nullptr;
  uint64_t most_tokens = 0;  // The most guesses for a sequence in a step.
  std::function<double()> seconds = monotonic_seconds;
};

struct Engines {
  std::unique_ptr<Engine> target;
  std::unique_ptr<Drafter> draft;  // May be null.
  uint64_t draft_tokens = 0;

  Drafting drafting() const { return {draft.get(), draft_tokens}; }
};

// Continuous batching: each step advances all sequences in the same forward passes, and between
// steps they may join and leave. No token depends on the other sequences in the batch, on prefix
// reuse, or on a draft. With the layers split over nodes, several passes are in flight, and a step
// finishes the oldest: sequences go in staggered groups, and a lone one sends guesses ahead.
class Batcher {
 public:
  // Chunked prefill: a step runs at most `prompt_piece` prompt tokens, and fewer while other
  // sequences are generating.
  explicit Batcher(Engine& engine, Drafting draft = {}, uint64_t prompt_piece = UINT64_MAX);

  bool has_room() const;

  // Requires a free slot. `seq` must not move until it is over or removed. An invalid prompt sets
  // `seq.fault`, which ends it at once.
  void add(Sequence& seq);
  void remove(const Sequence& seq);

  // Fails only if the engine does, which ends every sequence.
  Status step();

 private:
  struct Slot {
    Sequence* taken_by = nullptr;
    uint64_t turn = 0;  // When it was last taken.
    uint64_t done = 0;  // Tokens in the cache.
    uint64_t sent = 0;  // With those in flight.
    uint64_t last_pass = 0;
    CachedPrompt cached;
    GuessRecord record;
    std::vector<WantedSnapshot> snapshots;  // Where a later prompt may branch off this one.
  };
  // A slot's tokens in one pass.
  struct Part {
    uint32_t slot = 0;
    uint64_t start = 0;
    bool is_prompt = false;
    bool is_dropped = false;
    std::vector<TokenId> ids = {};
    std::vector<uint64_t> wanted = {};  // The positions whose logits it needs.
    GuessOutcome outcome = {};
    std::optional<TokenId> free_guess = {};  // After those in `ids`.

    void want(uint64_t first, uint64_t end);
  };
  struct Pass {
    std::vector<Part> parts;
    double began = 0;
  };

  uint64_t matching_tokens(const Generation& job, uint32_t slot) const;
  uint64_t reusable_tokens(const Generation& job, uint32_t slot) const;
  uint32_t slot_for(const Generation& job) const;
  uint32_t source_for(const Generation& job, uint32_t own) const;
  void drop_parts_of(uint32_t index);
  void release(uint32_t index);
  std::vector<uint32_t> busy_slots() const;
  uint64_t most_guesses(const Sequence& seq, uint64_t start) const;
  Status make_guesses(std::span<Part> parts);
  void take_guesses(Part& part);
  Status plan_tokens(std::span<const uint32_t> generating, Pass& pass);
  void plan_prompts(std::vector<uint32_t> prompting, uint64_t room, Pass& pass) const;
  Status plan_guesses_ahead(uint32_t index, Pass& pass);
  Result<Pass> plan_pass();
  void enqueue(Pass pass);
  Status take_logits(const Part& part, Logits& logits) const;
  void measure(const Pass& pass, std::vector<double> seconds_by_node);
  Status settle_guesses(Part& part, uint64_t sequences);
  void settle_guesses_ahead(uint32_t index);
  Status finish_oldest();
  Status run_step();

  Engine& engine_;
  Drafting draft_;
  GuessController controller_;
  PipelineCosts costs_;
  double tokens_each_ = 1;  // What a generating sequence ran in the last pass.
  bool is_warm_ = false;    // The first guesses take longer than any later ones.
  uint64_t prompt_piece_;
  std::vector<Slot> slots_;  // One for each of the engine's sequences.
  uint64_t turns_ = 0;
  std::list<Pass> in_flight_;  // Oldest first, as in the engine's queue.
  uint64_t passes_ = 0;
};

}  // namespace plumb

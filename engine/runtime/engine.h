#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/runner.h"
#include "runtime/state/sequence_states.h"

namespace plumb {

// Receives warnings and notes as they arise.
using Notify = std::function<void(Finding)>;

// Reloads the model after `failure` stopped a pass, or fails if that cannot help.
using Recovery = std::function<Result<LoadedModel>(const Finding& failure)>;

// Tokens for one of an engine's sequences, as in Engine::evaluate().
struct Feed {
  uint32_t sequence = 0;
  uint64_t start = 0;
  std::span<const TokenId> ids;
  std::span<const uint64_t> wanted;
  // Lengths that the sequence may go back to later, for layers that cannot go back just anywhere.
  std::span<const WantedSnapshot> snapshots = {};
  std::optional<uint64_t> guesses_from = {};  // The same, for draft tokens that may be rejected.
};

using FeedSink = std::function<Status(size_t feed, Logits& logits)>;

// A loaded model with the state of its sequences. It checks what goes in and what comes out.
class Engine {
 public:
  // Runs in this process only; cluster/start.h has the general case.
  static Result<std::unique_ptr<Engine>> create(const Model& model, const Placement& placement,
                                                const Progress& progress = ignore_progress);

  Engine(LoadedModel loaded, const ModelConfig& config, Notify notify = {}, Recovery recovery = {});

  // Runs `ids` from position `start`, which may be anywhere up to the end of the sequence; that is
  // cut there. What lies between resumable() and `start` is run again. `sink` gets the logits of
  // the ascending positions in `wanted`. NaN or infinite logits are a finding, and never reach it.
  Status evaluate(std::span<const TokenId> ids, uint64_t start, std::span<const uint64_t> wanted,
                  const RowSink& sink);

  // The same, for the logits of every token, or of the last.
  Status evaluate_all(std::span<const TokenId> ids, uint64_t start, const RowSink& sink);
  Status evaluate_last(std::span<const TokenId> ids, uint64_t start, const RowSink& sink);

  // Batches several sequences, each at most once; none can change another's bits. `sink` takes only
  // what it needs of the logits, and decides whether those that are not finite stop the others.
  Status evaluate_together(std::span<const Feed> feeds, const FeedSink& sink);

  // For prefix reuse: a sequence's tokens, and the last position up to `position` from which it
  // can go on without running any of them again.
  std::span<const TokenId> tokens_of(uint32_t sequence) const { return tokens_[sequence]; }
  uint64_t resumable(uint32_t sequence, uint64_t position) const;

  // Makes `to` the first resumable() tokens of `from`, which may be the same, and returns how many.
  uint64_t resume(uint32_t to, uint32_t from, uint64_t position);

  // Input embeddings, as for audio: in sequence 0, the positions from `start` on take these vectors
  // instead of their tokens' embeddings. `width` is d_model. Call it before they are run.
  void set_input_embeddings(uint64_t start, std::vector<float> vectors, uint64_t width);

  Status health();  // Between passes: fails if a node is lost and recovery cannot help.

  uint64_t vocabulary() const { return vocabulary_; }
  const Placement& placement() const { return loaded_.placement; }
  const Timing& last_timing() const { return timing_; }  // Of the last call that succeeded.
  Result<std::vector<uint64_t>> peak_memory_by_node();

 private:
  struct Given {
    Range positions;
    uint64_t width = 0;
    std::vector<float> vectors;
  };

  Status check(const Feed& feed) const;
  uint64_t tokens_per_batch(uint64_t tokens) const;
  void add_to(Batch& batch, Feed& feed, uint64_t count);
  Status catch_up(std::vector<Feed> feeds, const LogitsSink& sink);
  Status try_pass(const std::vector<Feed>& feeds, const LogitsSink& sink);
  Status recover_from(const Status& failure);

  LoadedModel loaded_;
  uint64_t vocabulary_;
  Notify notify_;
  Recovery recovery_;
  Status unrecovered_;
  ModelNeeds needs_;
  SequenceStates states_;
  std::vector<std::vector<TokenId>> tokens_;  // By sequence, to fill its state from.
  Given given_;
  Timing timing_;
  StragglerDetector slowdown_;
};

Status check_context(uint64_t tokens, uint64_t context);
Status check_token_ids(std::span<const TokenId> ids, uint64_t vocabulary);

}  // namespace plumb

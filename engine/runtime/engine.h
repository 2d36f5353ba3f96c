#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/runner.h"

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
};

using FeedSink =
    std::function<Status(size_t feed, uint64_t position, std::span<const float> logits)>;

// A loaded model with a KV cache for each sequence. It checks what goes in and what comes out.
class Engine {
 public:
  // Runs in this process only; cluster/start.h has the general case.
  static Result<std::unique_ptr<Engine>> create(const Model& model, const Placement& placement,
                                                const Progress& progress = ignore_progress);

  Engine(LoadedModel loaded, uint64_t vocabulary, Notify notify = {}, Recovery recovery = {});

  // Runs `ids` from position `start`, which may be anywhere up to the end of the cached tokens; the
  // KV cache is truncated there. `sink` gets the logits of the ascending positions in `wanted`. NaN
  // or infinite logits are a finding, and never reach it.
  Status evaluate(std::span<const TokenId> ids, uint64_t start, std::span<const uint64_t> wanted,
                  const LogitsSink& sink);

  // The same, for the logits of every token, or of the last.
  Status evaluate_all(std::span<const TokenId> ids, uint64_t start, const LogitsSink& sink);
  Status evaluate_last(std::span<const TokenId> ids, uint64_t start, const LogitsSink& sink);

  // Batches several sequences, each at most once; none can change another's bits. `sink` must call
  // check_finite() itself, so that one sequence's fault need not stop the others.
  Status evaluate_together(std::span<const Feed> feeds, const FeedSink& sink);

  // The tokens in a sequence's KV cache, for prefix reuse.
  std::span<const TokenId> tokens_of(uint32_t sequence) const {
    return sequences_[sequence].tokens;
  }

  // Input embeddings, as for audio: in sequence 0, the positions from `start` on take these vectors
  // instead of their tokens' embeddings. `width` is d_model. Call it before they are run.
  void set_input_embeddings(uint64_t start, std::vector<float> vectors, uint64_t width);

  Status health();  // Between passes: fails if a node is lost and recovery cannot help.

  uint64_t vocabulary() const { return vocabulary_; }
  const Placement& placement() const { return loaded_.placement; }
  const Timing& last_timing() const { return timing_; }  // Of the last call that succeeded.
  Result<std::vector<uint64_t>> peak_memory_by_node();

 private:
  struct Held {
    std::vector<TokenId> tokens;  // By position, to fill a new cache from.
    uint64_t cached = 0;          // How many of them are in the KV cache.
  };
  struct Given {
    Range positions;
    uint64_t width = 0;
    std::vector<float> vectors;
  };

  Status check(const Feed& feed) const;
  uint64_t tokens_per_batch(uint64_t tokens) const;
  void add_to(Batch& batch, Feed& feed, uint64_t count) const;
  Status catch_up(std::vector<Feed> feeds, const LogitsSink& sink);
  Status recover_from(const Status& failure);

  LoadedModel loaded_;
  uint64_t vocabulary_;
  Notify notify_;
  Recovery recovery_;
  Status unrecovered_;
  std::vector<Held> sequences_;
  Given given_;
  Timing timing_;
  StragglerDetector slowdown_;
};

Status check_finite(uint64_t position, std::span<const float> logits);
Status check_context(uint64_t tokens, uint64_t context);
Status check_token_ids(std::span<const TokenId> ids, uint64_t vocabulary);

}  // namespace plumb

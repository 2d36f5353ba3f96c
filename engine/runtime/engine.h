#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/media.h"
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

// Some consecutive tokens of a sequence: their residuals at one of the watched layers, row by row,
// for each of those in turn.
struct WatchedRun {
  uint32_t sequence = 0;
  Range positions;
  std::vector<std::span<const float>> layers;
};
using ResidualSink = std::function<Status(const WatchedRun& run)>;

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

  // The same in two calls, so that the stages of the layers split can work on different passes.
  // finish_oldest() sends on what is queued, and then waits only for the oldest pass. It returns
  // the seconds that each node spent on that one. A sequence may be in several passes, each
  // starting where the one before ends. What the feeds point to must last until they finish or are
  // dropped.
  size_t stages() const;  // How many passes can be worked on at once.
  void enqueue(std::vector<Feed> feeds);
  Result<std::vector<double>> finish_oldest(const FeedSink& sink);
  // Its queued feeds give no logits, and a pass that has no others counts as finished. The calls
  // that evaluate, and peak_memory_by_node(), drop all.
  void drop_queued(uint32_t sequence);

  // For prefix reuse: a sequence's tokens, and the last position up to `position` from which it
  // can go on without running any of them again.
  std::span<const TokenId> tokens_of(uint32_t sequence) const { return tokens_[sequence]; }
  uint64_t resumable(uint32_t sequence, uint64_t position) const;

  bool has_recurrent_state() const { return needs_.state_floats != 0; }

  // Makes `to` the first resumable() tokens of `from`, which may be the same, and returns how many.
  uint64_t resume(uint32_t to, uint32_t from, uint64_t position);

  // The images and recordings of a sequence, whose vectors replace its tokens' embeddings. Call it
  // before those are run. What has been run with other media is run again.
  Status set_media(uint32_t sequence, MediaList media);
  MediaList media_of(uint32_t sequence) const { return media_[sequence]; }

  // For draft heads: `sink` gets the inputs of the ascending `layers`, as in Batch::watched, for
  // every token that is run, after its logits. A token that is run again comes again.
  void watch_residuals(std::vector<uint32_t> layers, ResidualSink sink);

  Status health();  // Between passes: fails if a node is lost and recovery cannot help.

  uint64_t vocabulary() const { return vocabulary_; }
  uint64_t d_model() const { return d_model_; }
  const Placement& placement() const { return loaded_.placement; }
  const Timing& last_timing() const { return timing_; }  // Of the last call that succeeded.
  Result<std::vector<uint64_t>> peak_memory_by_node();

 private:
  struct QueuedPass {
    std::vector<Feed> feeds;      // Those that were dropped have no ids.
    std::optional<Batch> batch;   // Once it has begun.
    double seconds_to_begin = 0;  // On the root.
  };

  Status check(const Feed& feed) const;
  void take_tokens(const Feed& feed);
  Feed lacking_part(Feed feed) const;
  bool needs_rope_positions(std::span<const Feed> feeds) const;
  Status run_alone(std::span<const Feed> feeds, const FeedSink& sink);
  uint64_t tokens_per_batch(uint64_t tokens, uint64_t left) const;
  uint64_t most_with_media(uint32_t sequence, uint64_t per_batch) const;
  uint64_t tokens_that_fit(const Batch& batch, const Feed& feed, uint64_t per_batch) const;
  void add_to(Batch& batch, Feed& feed, uint64_t count, bool with_rope_positions);
  Status report_residuals(std::span<const Batch> batches, std::span<const WatchedRun> runs,
                          std::span<const float> residuals) const;
  Status catch_up(std::vector<Feed> feeds, const LogitsSink& sink);
  Status try_pass(const std::vector<Feed>& feeds, const LogitsSink& sink);
  Status recover_from(const Status& failure);

  // In engine_queue.cpp. The records are by node, and gain those of the work that is done.
  bool can_overlap(const QueuedPass& pass) const;
  Status begin_queued(std::vector<PassRecord>& records);
  Status finish_dropped(std::vector<PassRecord>& records);
  Result<std::vector<double>> finish_begun(const FeedSink& sink, std::vector<PassRecord>& records);
  Result<std::vector<double>> finish_alone(const FeedSink& sink);
  Status drop_all_queued();

  LoadedModel loaded_;
  uint64_t vocabulary_;
  uint64_t d_model_;
  uint64_t layers_;
  bool has_rope_axes_;
  bool has_experts_;
  Notify notify_;
  Recovery recovery_;
  Status unrecovered_;
  ModelNeeds needs_;
  SequenceStates states_;
  std::vector<std::vector<TokenId>> tokens_;     // By sequence, to fill its state from.
  std::vector<std::vector<PlacedMedia>> media_;  // Likewise.
  std::vector<uint32_t> watched_;
  ResidualSink residual_sink_;
  std::deque<QueuedPass> queue_;  // Those that have begun come first.
  Timing timing_;
  StragglerDetector slowdown_;
};

Status check_context(uint64_t tokens, uint64_t context);
Status check_token_ids(std::span<const TokenId> ids, uint64_t vocabulary);

}  // namespace plumb

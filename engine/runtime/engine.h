#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/runner.h"

namespace plumb {

// Given warnings and notes as they arise.
using Notify = std::function<void(Finding)>;

// Given what stopped a pass, loads the model anew, or fails if that cannot help.
using Recovery = std::function<Result<LoadedModel>(const Finding& failure)>;

// A loaded model with its KV cache. It checks what goes in and what comes out.
class Engine {
 public:
  // In this process; nodes/start.h has the general case.
  static Result<std::unique_ptr<Engine>> create(const Model& model, const Placement& placement,
                                                const Progress& progress = ignore_progress);

  Engine(LoadedModel loaded, uint64_t vocabulary, Notify notify = {}, Recovery recovery = {});

  // Runs `ids` from position `start` on, which may be anywhere up to the end of what was run
  // before; the cache keeps what precedes it. `sink` gets the logits of the positions in `wanted`,
  // which ascend. Logits that are not finite are a finding, and never reach it.
  Status evaluate(std::span<const TokenId> ids, uint64_t start, std::span<const uint64_t> wanted,
                  const LogitsSink& sink);

  // The same, for the logits of every token, or of the last.
  Status evaluate_all(std::span<const TokenId> ids, uint64_t start, const LogitsSink& sink);
  Status evaluate_last(std::span<const TokenId> ids, uint64_t start, const LogitsSink& sink);

  const Placement& placement() const { return loaded_.placement; }
  const Timing& last_timing() const { return timing_; }  // Of the last call that succeeded.
  Result<std::vector<uint64_t>> peak_memory_by_node();

 private:
  uint64_t tokens_per_batch(uint64_t tokens) const;
  Status catch_up(std::span<const uint64_t> wanted, const LogitsSink& sink);
  Status recover_from(const Status& failure);

  LoadedModel loaded_;
  uint64_t vocabulary_;
  Notify notify_;
  Recovery recovery_;
  Status unrecovered_;
  std::vector<TokenId> tokens_;  // By position, to fill a new cache from.
  uint64_t cached_ = 0;          // Of those.
  Timing timing_;
  SlowdownWatch slowdown_;
};

Status check_token_ids(std::span<const TokenId> ids, uint64_t vocabulary);

}  // namespace plumb

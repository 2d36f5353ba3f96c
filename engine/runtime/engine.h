#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/forward.h"
#include "runtime/placement.h"

namespace plumb {

// A loaded model with its KV cache. It checks what goes in and what comes out.
class Engine {
 public:
  static Result<std::unique_ptr<Engine>> create(const Model& model, const Placement& placement,
                                                const Progress& progress = ignore_progress);

  // Runs `ids` from position `start` on, which may be anywhere up to the end of what was run
  // before; the cache keeps what precedes it. `sink` gets the logits of the positions in `wanted`,
  // which ascend. Logits that are not finite are a finding, and never reach it.
  Status evaluate(std::span<const TokenId> ids, uint64_t start, std::span<const uint64_t> wanted,
                  const LogitsSink& sink);

  // The same, for the logits of every token, or of the last.
  Status evaluate_all(std::span<const TokenId> ids, uint64_t start, const LogitsSink& sink);
  Status evaluate_last(std::span<const TokenId> ids, uint64_t start, const LogitsSink& sink);

  const Placement& placement() const { return placement_; }
  const Traffic& traffic() const { return shards_.front().pass->traffic(); }

 private:
  struct Shard {
    std::unique_ptr<Group> group;
    std::unique_ptr<Device> device;
    std::unique_ptr<ForwardPass> pass;
  };

  Engine(Placement placement, uint64_t vocabulary)
      : placement_(std::move(placement)), vocabulary_(vocabulary) {}

  Status run_on_all_shards(const Batch& batch, const LogitsSink& sink);

  Placement placement_;
  uint64_t vocabulary_;
  uint64_t cached_ = 0;  // Positions.
  std::vector<Shard> shards_;
};

Status check_token_ids(std::span<const TokenId> ids, uint64_t vocabulary);

}  // namespace plumb

#pragma once

#include "perf/results/bench_run.h"
#include "runtime/engine.h"

namespace plumb {

struct TimedPart {
  double tokens_per_second = 0;  // 0 if it has no tokens.
  std::vector<TimedToken> passes;
  uint64_t logits_hash = 0;
  vulkan::GpuWork gpu_work;  // Of this process, for all the passes.
};

struct Repeat {
  TimedPart prompt;
  TimedPart generation;

  uint64_t logits_hash() const;
};

// A prompt and a generation, each starting with `depth` tokens in the cache. The tokens are seeded
// rather than sampled, so every run of a job does the same work.
class TimedJob {
 public:
  TimedJob(Engine& engine, uint64_t vocabulary, const Configuration& config);

  // Fills the cache, and touches the memory that the repeats use with untimed passes.
  Status warm_up(uint64_t passes);

  Result<Repeat> repeat();

 private:
  Result<TimedPart> time_passes(uint64_t tokens, uint64_t per_pass);

  Engine& engine_;
  Configuration config_;
  std::vector<TokenId> ids_;
};

}  // namespace plumb

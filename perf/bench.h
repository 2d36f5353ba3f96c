#pragma once

#include <cstdint>
#include <vector>

#include "base/json.h"
#include "runtime/engine.h"

namespace plumb {

struct BenchPlan {
  uint64_t prompt_tokens = 512;
  uint64_t steps = 128;
  uint64_t depth = 0;  // Prompt and generation each start with this many tokens in the cache.
  uint64_t repeats = 3;

  uint64_t positions() const { return depth + std::max(prompt_tokens, steps); }
};

// Tokens per second over the repeats; all 0 for a part that has no tokens.
struct Speed {
  double median = 0;
  double slowest = 0;
  double fastest = 0;
};

struct BenchRun {
  Speed prompt;
  Speed generation;
  std::vector<Timing> tokens;  // Of the median repeat.
  uint64_t logits_hash = 0;    // Shows that a faster run computed the same thing.
};

// The tokens are seeded rather than sampled, so every run of a plan does the same work.
Result<BenchRun> run_bench(Engine& engine, uint64_t vocabulary, const BenchPlan& plan);

Json::Object to_json(const BenchRun& run);

}  // namespace plumb

#pragma once

#include "base/result.h"
#include "perf/results/bench_run.h"

namespace plumb {

// What costs a run on several nodes the most.
enum class Cause : uint8_t {
  unknown,
  none,
  exchange_time,
  bandwidth,
  slow_node,
  taking_turns,
  shared_memory,
  too_many_threads,
  stalls,
};

std::string_view cause_name(Cause cause);

struct Diagnosis {
  Cause cause = Cause::unknown;
  double sync_part = 0;     // Of a token, at the root.
  double one_node_ms = 0;   // For a token; estimated if there is no such run, or else 0.
  double exchange_ms = 0;   // For each, if their number is known.
  std::string explanation;  // Whole sentences.
  std::string remedy;       // For the cause itself, as a clause.
};

// `alone` is the one-node run to compare it with, or null.
Diagnosis diagnose(const BenchRun& run, const BenchRun* alone);

// Whether two runs are comparable: one engine doing one job on one model.
bool same_job(const BenchRun& a, const BenchRun& b);

// One build gives the same logits for the same work on every placement.
Status check_same_logits(const std::vector<BenchRun>& runs);

// The fastest of the one-node runs, preferring those of its file and with as many threads; or null.
const BenchRun* one_node_run(const BenchRun& run, const std::vector<BenchRun>& all);

}  // namespace plumb

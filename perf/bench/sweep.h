#pragma once

#include "perf/bench/peer.h"
#include "runtime/engine.h"
#include "transport/link_model.h"

namespace plumb {

// Every combination of the lists is one configuration. An empty list leaves the placement's own.
struct BenchPlan {
  uint64_t prompt_tokens = 512;
  uint64_t steps = 128;
  uint64_t warmups = 1;
  uint64_t repeats = 3;
  uint64_t rounds = 1;  // Times through all configurations, so that drift hits them alike.
  std::vector<uint64_t> nodes;
  std::vector<uint64_t> threads;
  std::vector<uint64_t> depths;
  std::vector<std::optional<Split>> splits;
  std::vector<std::optional<LinkModel>> links;
};

struct BenchSweep {
  const Model& model;
  BenchedModel facts;
  PlacementRequest request;
  BenchPlan plan;
  std::vector<Peer> peers;
  std::vector<BenchRun> baseline;  // What seems slower than this is run again.

  Notify notify;
  Progress progress;
  // After each round of each configuration, which is `latest`.
  std::function<Status(const std::vector<BenchRun>& so_far, const BenchRun& latest)> on_round;
};

// `runs` has what was finished, even after a failure. A configuration that does not fit the memory
// is left out with a warning, unless none fits.
Status run_sweep(const BenchSweep& sweep, std::vector<BenchRun>& runs);

}  // namespace plumb

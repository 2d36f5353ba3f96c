#pragma once

#include "perf/results/bench_run.h"

namespace plumb {

// One token with these times, on machines of their own whose links carry 100 MB/s.
inline BenchRun run_with(const std::string& split, const std::vector<NodeTiming>& nodes) {
  const double total_ms = nodes[0].eval_ms + nodes[0].sync_ms();
  BenchRun run{.model = {"m.gguf", "llama", "Q4_0", 1000},
               .config = {.nodes = nodes.size(), .split = split, .threads = 1, .steps = 1},
               .cores = 2,
               .threads_on_cores = 1,
               .node_names = {"root", "attic"},
               .repeats = 3,
               .generation = Spread::of({1000 / total_ms}),
               .tokens = {{{total_ms, 0, nodes}, total_ms}}};
  if (nodes.size() == 1) return run;
  run.exchanges = split == "rows" ? 50 : nodes.size();
  run.probed = {{"root", "attic"}, 1, 100e6};
  return run;
}

}  // namespace plumb

#pragma once

#include "perf/results/bench_run.h"

namespace plumb {

// The runs in what `dllama inference` has printed, in any of its three forms of timing lines.
std::vector<BenchRun> read_dllama_log(std::string_view text);

}  // namespace plumb

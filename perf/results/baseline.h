#pragma once

#include "base/result.h"
#include "perf/results/bench_run.h"

namespace plumb {

// The run of `baseline` with the same model and configuration, or null.
const BenchRun* counterpart(const BenchRun& run, const std::vector<BenchRun>& baseline);

// Of each speed that both have.
std::vector<double> ratios_to(const BenchRun& now, const BenchRun& before);

// An error for each speed whose best repeat is clearly below the worst of `before`.
Findings regressions(const BenchRun& now, const BenchRun& before);

// Those, and what could not be compared. Having nothing to compare is an error too.
Findings compare_with_baseline(const std::vector<BenchRun>& runs,
                               const std::vector<BenchRun>& baseline);

}  // namespace plumb

#pragma once

#include "model/model.h"
#include "perf/results/bench_run.h"

namespace plumb {

// What the planner predicts for 8 to 64 machines, each as fast as in the one-node run `alone`, on
// gigabit and faster links: for `model`, and for a dense and a mixture shape that users spread over
// machines. Nothing in it was measured but that run.
Json project(const Model& model, const BenchRun& alone);

}  // namespace plumb

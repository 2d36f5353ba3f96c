#pragma once

#include "perf/results/bench_run.h"

namespace plumb {

Json to_json(const BenchRun& run);
Json to_json(const BenchedModel& model);

// `document` is what holds the run. Whatever is absent or absurd reads as unknown.
BenchRun run_from_json(const Json& json, const Json& document);

// A time, a speed or a size: 0 unless it is one.
double amount_of(const Json& value);

}  // namespace plumb

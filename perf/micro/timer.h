#pragma once

#include <benchmark/benchmark.h>

#include <map>

#include "perf/limits/machine_limits.h"
#include "perf/micro/cases.h"

namespace plumb::micro {

// Times cases on one thread, and shows them against the limits of one thread.
class Timer {
 public:
  // Also puts the limits into the context of the report. The arguments are a LimitsProbe's.
  Status measure_machine(uint64_t bytes, double seconds);

  void time(const Case& one, benchmark::State& state);
  bool any_failed() const { return any_failed_; }

 private:
  Status prepare(const Case& one);
  Status run(const Case& one, benchmark::State& state);

  std::map<std::string_view, MachineLimits> limits_;  // By instruction set.
  double bandwidth_ = 0;                              // The best of them.
  // Google Benchmark calls a case several times in a row, so the last one stays prepared.
  const Case* prepared_ = nullptr;
  Step step_;
  bool any_failed_ = false;
};

}  // namespace plumb::micro

#include "perf/micro/timer.h"

#include <fmt/core.h>

#include <algorithm>

#include "compute/cpu/kernel_sets.h"
#include "platform/cpu.h"
#include "platform/process.h"

namespace plumb::micro {
namespace {

void add_limit(const std::string& key, double rate) {
  benchmark::AddCustomContext(key, fmt::format("{:.0f}", rate));
}

void add_peaks(const MachineLimits& limits, const std::string& suffix) {
  add_limit("limit_int8_products_per_s" + suffix, limits.int8_products_per_second);
  add_limit("limit_float_products_per_s" + suffix, limits.float_products_per_second);
}

}  // namespace

Status Timer::measure_machine(uint64_t bytes, double seconds) {
  const std::vector<cpu::Isa> isas = cpu::usable_isas();
  for (const cpu::Isa& isa : isas) {
    const MachineLimits limits = TRY(measure_limits({isa.name, 1, bytes, seconds}));
    limits_[isa.name] = limits;
    bandwidth_ = std::max(bandwidth_, limits.bytes_per_second);
    add_peaks(limits, fmt::format("/{}", isa.name));
  }
  add_limit("limit_bytes_per_s", bandwidth_);
  add_peaks(limits_[isas.front().name], "");
  benchmark::AddCustomContext("isa", std::string(isas.front().name));
  benchmark::AddCustomContext("cpu", cpu_name());
  return {};
}

Status Timer::prepare(const Case& one) {
  if (prepared_ == &one) return {};
  prepared_ = nullptr;
  step_ = {};
  step_ = TRY(one.prepare());
  TRY(step_.run());  // Touches the buffers, and has the connections made.
  prepared_ = &one;
  return {};
}

// By the wall clock, as the limits are; an exchange spends its time waiting.
Status Timer::run(const Case& one, benchmark::State& state) {
  TRY(prepare(one));
  const double start = monotonic_seconds();
  while (state.KeepRunning()) TRY(step_.run());
  const double steps_per_second =
      static_cast<double>(state.iterations()) / std::max(monotonic_seconds() - start, 1e-9);
  TRY(step_.check());

  const auto show = [&](const char* rate_name, uint64_t amount, const char* share_name,
                        double limit) {
    if (amount == 0) return;
    const double rate = static_cast<double>(amount) * steps_per_second;
    state.counters[rate_name] = rate;
    state.counters[share_name] = rate / limit;
  };
  const MachineLimits& limits = limits_[one.isa];
  show("bytes_per_s", step_.bytes, "of_bandwidth", bandwidth_);
  show("products_per_s", step_.int8_products, "of_peak", limits.int8_products_per_second);
  show("products_per_s", step_.float_products, "of_peak", limits.float_products_per_second);
  state.SetLabel(step_.from_memory ? "from memory" : "in cache");
  return {};
}

void Timer::time(const Case& one, benchmark::State& state) {
  const Status status = run(one, state);
  if (status.ok()) return;
  any_failed_ = true;
  state.SkipWithError(to_text(status.finding()).c_str());
}

}  // namespace plumb::micro

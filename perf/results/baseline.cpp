#include "perf/results/baseline.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "perf/results/words.h"

namespace plumb {
namespace {

constexpr std::pair<std::string_view, Spread BenchRun::*> timed_parts[] = {
    {"prompt", &BenchRun::prompt}, {"generation", &BenchRun::generation}};

// Two processes differ by more than the repeats within each, and a few repeats hide their noise.
double margin_between(const BenchRun& now, const BenchRun& before) {
  return std::min(now.repeats, before.repeats) >= 3 ? 0.10 : 0.25;
}

Finding regression(const BenchRun& now, const BenchRun& before, std::string_view part,
                   Spread BenchRun::* speed) {
  const Spread& is = now.*speed;
  const Spread& was = before.*speed;
  Finding finding = failure(
      Code::speed_regression,
      fmt::format("{}: {} is {} slower than the baseline, {} against {} tokens/s", now.full_label(),
                  part, percent(1 - is.median / was.median), figure(is.median), figure(was.median)),
      {{"run", now.full_label()},
       {"part", part},
       {"tokens_per_s", is.median},
       {"range", Json::Array{is.lowest, is.highest}},
       {"baseline_tokens_per_s", was.median},
       {"baseline_range", Json::Array{was.lowest, was.highest}},
       {"margin", margin_between(now, before)}});
  if (now.limits && before.limits && before.limits->bytes_per_second != 0) {
    finding.add_evidence("bandwidth_against_baseline",
                         now.limits->bytes_per_second / before.limits->bytes_per_second);
  }
  return finding;
}

std::string job_label(const BenchRun& run) {
  return fmt::format("{}; prompt {}, steps {}, {} bytes of weights, {} {}", run.full_label(),
                     run.config.prompt_tokens, run.config.steps, run.model.weight_bytes,
                     run.config.precision, run.config.cache_type);
}

Finding other_logits(const BenchRun& now, const BenchRun& before) {
  return warning(Code::conformance_failed, now.full_label() + ": the logits are not the baseline's",
                 {{"logits_hash", now.logits_hash}, {"baseline_logits_hash", before.logits_hash}},
                 "unless the model or Plumbline has changed, run plumb conform");
}

}  // namespace

const BenchRun* counterpart(const BenchRun& run, const std::vector<BenchRun>& baseline) {
  const Configuration& a = run.config;
  const auto found = std::ranges::find_if(baseline, [&](const BenchRun& other) {
    const Configuration& b = other.config;
    return other.engine == run.engine && a.nodes == b.nodes && a.link == b.link &&
           a.devices == b.devices && (a.devices.empty() || a.split == b.split) &&
           a.depth == b.depth && (a.nodes == 1 || may_be_equal(a.split, b.split)) &&
           may_be_equal(a.threads, b.threads) && may_be_equal(a.network, b.network) &&
           may_be_equal(a.prompt_tokens, b.prompt_tokens) && may_be_equal(a.steps, b.steps) &&
           may_be_equal(a.precision, b.precision) && may_be_equal(a.cache_type, b.cache_type) &&
           may_be_equal(run.model.weight_bytes, other.model.weight_bytes) &&
           (b.network.empty() || other.loopback == run.loopback) && !ratios_to(run, other).empty();
  });
  return found == baseline.end() ? nullptr : &*found;
}

std::vector<double> ratios_to(const BenchRun& now, const BenchRun& before) {
  std::vector<double> ratios;
  for (const auto& [part, speed] : timed_parts) {
    if ((now.*speed).median == 0 || (before.*speed).median == 0) continue;
    ratios.push_back((now.*speed).median / (before.*speed).median);
  }
  return ratios;
}

Findings regressions(const BenchRun& now, const BenchRun& before) {
  Findings found;
  for (const auto& [part, speed] : timed_parts) {
    const Spread& was = before.*speed;
    // One stalled repeat must not excuse everything.
    const double usual_worst = std::max(was.lowest, 0.8 * was.median);
    const double best = (now.*speed).highest;
    if (best != 0 && best < usual_worst * (1 - margin_between(now, before))) {
      found.push_back(regression(now, before, part, speed));
    }
  }
  return found;
}

Findings compare_with_baseline(const std::vector<BenchRun>& runs,
                               const std::vector<BenchRun>& baseline) {
  Findings found;
  Json::Array unmatched;
  for (const BenchRun& run : runs) {
    const BenchRun* before = counterpart(run, baseline);
    if (before == nullptr) {
      unmatched.emplace_back(job_label(run));
      continue;
    }
    std::ranges::move(regressions(run, *before), std::back_inserter(found));
    if (run.config.prompt_tokens == before->config.prompt_tokens &&
        run.config.steps == before->config.steps && run.hash_version == before->hash_version &&
        !may_be_equal(before->logits_hash, run.logits_hash)) {
      found.push_back(other_logits(run, *before));
    }
  }
  if (unmatched.empty()) return found;
  Json::Array offered;
  for (const BenchRun& other : std::span(baseline).first(std::min<size_t>(baseline.size(), 8))) {
    offered.emplace_back(job_label(other));
  }
  const bool none = unmatched.size() == runs.size();
  found.push_back(
      (none ? failure : warning)(Code::bad_result,
                                 fmt::format("the baseline has nothing to compare with {} of {}",
                                             unmatched.size(), counted(runs.size(), "run")),
                                 {{"runs", unmatched}, {"baseline_runs", offered}},
                                 "use the model and the flags that the baseline was made with"));
  return found;
}

}  // namespace plumb

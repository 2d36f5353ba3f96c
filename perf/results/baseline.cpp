#include "perf/results/baseline.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "perf/results/words.h"

namespace plumb {
namespace {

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

Finding other_logits(const BenchRun& now, const BenchRun& before) {
  return warning(Code::conformance_failed, now.full_label() + ": the logits are not the baseline's",
                 {{"logits_hash", now.logits_hash}, {"baseline_logits_hash", before.logits_hash}},
                 "unless the model or Plumbline has changed, run plumb conform");
}

}  // namespace

const BenchRun* counterpart(const BenchRun& run, const std::vector<BenchRun>& baseline) {
  const auto found = std::ranges::find_if(baseline, [&](const BenchRun& other) {
    return other.engine == run.engine && other.config == run.config &&
           other.loopback == run.loopback && other.model.weight_bytes == run.model.weight_bytes;
  });
  return found == baseline.end() ? nullptr : &*found;
}

Findings regressions(const BenchRun& now, const BenchRun& before) {
  const std::pair<std::string_view, Spread BenchRun::*> parts[] = {
      {"prompt", &BenchRun::prompt}, {"generation", &BenchRun::generation}};
  Findings found;
  for (const auto& [part, speed] : parts) {
    if ((now.*speed).highest < (before.*speed).lowest * (1 - margin_between(now, before))) {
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
      unmatched.emplace_back(run.full_label());
      continue;
    }
    std::ranges::move(regressions(run, *before), std::back_inserter(found));
    if (!before->logits_hash.empty() && before->logits_hash != run.logits_hash) {
      found.push_back(other_logits(run, *before));
    }
  }
  if (unmatched.empty()) return found;
  const bool none = unmatched.size() == runs.size();
  found.push_back((none ? failure : warning)(
      Code::bad_result,
      fmt::format("the baseline has nothing to compare with {} of {}", unmatched.size(),
                  counted(runs.size(), "run")),
      {{"runs", unmatched}}, "use the model and the flags that the baseline was made with"));
  return found;
}

}  // namespace plumb

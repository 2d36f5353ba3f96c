#include <algorithm>

#include "api/call.h"
#include "api/hardware.h"
#include "conformance/outcome.h"
#include "conformance/suite.h"
#include "load/named_files.h"

namespace plumb::api {
namespace {

Result<Suite> suite_for(const plumbline::ConformOptions& options, Call& call) {
  const PlacementRequest request = TRY(request_for(options.hardware));
  if (options.model.empty()) return embedded_suite(request);
  const auto files =
      TRY(open_named({options.model}, Wanted::whole_model, call.reads, call.findings));
  return model_suite(*files, std::nullopt, request, call.findings);
}

Status run_suite(const plumbline::ConformOptions& options, std::vector<plumbline::Case>& cases,
                 Call& call) {
  using enum plumbline::Verdict;
  constexpr plumbline::Verdict verdicts[] = {pass, fail, skip};
  Suite suite = TRY(suite_for(options, call));
  keep_cases_named(options.filter, suite.cases);
  std::vector<Outcome> outcomes;
  for (const Case& each : suite.cases) {
    Findings found;
    Judgement judgement = TRY(run_case(each, found));
    for (Finding& finding : found) add_if_new(std::move(finding), call.findings);
    cases.push_back(
        {each.name, verdicts[static_cast<size_t>(judgement.verdict)], judgement.detail});
    outcomes.push_back({each.name, std::move(judgement)});
  }
  const auto failed = std::ranges::count(cases, fail, &plumbline::Case::verdict);
  if (failed != 0) return cases_failed(failed, cases.size());
  return check_judged(outcomes, options.filter);
}

}  // namespace
}  // namespace plumb::api

plumbline::Result<std::vector<plumbline::Case>> plumbline::conform(const ConformOptions& options) {
  Result<std::vector<Case>> result;
  plumb::api::run_call(
      result, [&](auto& call) { return plumb::api::run_suite(options, result.value, call); });
  return result;
}

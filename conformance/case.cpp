#include "conformance/case.h"

#include <fmt/core.h>

#include <algorithm>

namespace plumb {

std::string_view verdict_name(Verdict verdict) {
  constexpr std::string_view names[] = {"pass", "fail", "skip"};
  return names[static_cast<size_t>(verdict)];
}

bool stops_judging(const Finding& finding) {
  return finding.code == Code::engine_unreachable || finding.code == Code::wrong_model;
}

Result<Judgement> run_case(const Case& to_run, Findings& findings) {
  Result<Judgement> judgement = to_run.judge();
  if (judgement.ok()) {
    findings.insert(findings.end(), judgement->findings.begin(), judgement->findings.end());
    return judgement;
  }
  const Finding& finding = judgement.finding();
  if (finding.code == Code::interrupted || finding.code == Code::bad_usage ||
      stops_judging(finding))
    return judgement;
  if (finding.severity == Severity::note) return Judgement{Verdict::skip, finding.message};
  const std::string detail = fmt::format("{}: {}", code_name(finding.code), finding.message);
  constexpr Code refusals[] = {Code::context_overflow, Code::insufficient_memory,
                               Code::unsupported_feature};
  if (std::ranges::count(refusals, finding.code) != 0) {
    return Judgement{Verdict::skip, detail};
  }
  findings.push_back(finding);
  return Judgement{Verdict::fail, detail};
}

}  // namespace plumb

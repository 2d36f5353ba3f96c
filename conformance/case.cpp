#include "conformance/case.h"

#include <fmt/core.h>

#include <algorithm>

namespace plumb {

std::string_view verdict_name(Verdict verdict) {
  constexpr std::string_view names[] = {"pass", "fail", "skip"};
  return names[static_cast<size_t>(verdict)];
}

Result<Judgement> run_case(const Case& to_run, Findings& findings) {
  Result<Judgement> judgement = to_run.judge();
  if (judgement.ok() || judgement.finding().code == Code::interrupted) return judgement;
  const Finding& finding = judgement.finding();
  const std::string detail = fmt::format("{}: {}", code_name(finding.code), finding.message);
  constexpr Code refusals[] = {Code::context_overflow, Code::insufficient_memory,
                               Code::unsupported_feature};
  if (std::ranges::count(refusals, finding.code) != 0) {
    return Judgement{Verdict::skip, detail};
  }
  if (std::ranges::count(findings, finding.message, &Finding::message) == 0) {
    findings.push_back(finding);
  }
  return Judgement{Verdict::fail, detail};
}

}  // namespace plumb

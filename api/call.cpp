#include "api/call.h"

#include <cfenv>

#include "base/exceptions.h"
#include "base/json_text.h"

namespace plumb::api {
namespace {

plumbline::Finding published(const Finding& finding) {
  constexpr plumbline::Severity severities[] = {
      plumbline::Severity::error, plumbline::Severity::warning, plumbline::Severity::note};
  return {.code = code_name(finding.code),
          .severity = severities[static_cast<size_t>(finding.severity)],
          .message = finding.message,
          .evidence = to_json_text(finding.evidence.members()),
          .fix = finding.fix,
          .text = to_text(finding)};
}

// The host program may flush subnormals or use another rounding mode, as after -ffast-math. Threads
// that start while this object lives inherit the standard mode.
class StandardArithmetic {
 public:
  StandardArithmetic() {
    std::fegetenv(&hosts_);
    std::fesetenv(FE_DFL_ENV);
  }
  StandardArithmetic(const StandardArithmetic&) = delete;
  StandardArithmetic& operator=(const StandardArithmetic&) = delete;
  ~StandardArithmetic() { std::fesetenv(&hosts_); }

 private:
  std::fenv_t hosts_{};
};

Status outcome_for_caller(const std::function<Status(Call&)>& work, Call& call) try {
  const StandardArithmetic arithmetic;
  return outcome_of([&] { return work(call); });
} catch (const CallersException& callers) {
  std::rethrow_exception(callers.thrown);
}

}  // namespace

void run_call(plumbline::Report& report, const std::function<Status(Call&)>& work) {
  Call call;
  Status outcome = outcome_for_caller(work, call);
  if (!call.reads.status().ok()) {
    outcome = call.reads.status();
    call.findings.clear();
  }
  if (!outcome.ok()) {
    Finding cause = outcome.finding();
    cause.severity = Severity::error;  // Whatever stops the work must not leave the report ok().
    report.findings.push_back(published(cause));
  }
  for (const Finding& finding : call.findings) report.findings.push_back(published(finding));
}

}  // namespace plumb::api

#include "api/call.h"

#include <new>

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

Status outcome_of(const std::function<Status(Call&)>& work, Call& call) try {
  return work(call);
} catch (const CallersException& callers) {
  std::rethrow_exception(callers.thrown);
} catch (const std::bad_alloc&) {
  return failure(Code::insufficient_memory, "the system ran out of memory");
} catch (const std::exception& error) {
  return failure(Code::internal_error, error.what());
}

}  // namespace

void run_call(plumbline::Report& report, const std::function<Status(Call&)>& work) {
  Call call;
  Status outcome = outcome_of(work, call);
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

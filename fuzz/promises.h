#pragma once

#include "base/result.h"

// The invariants that the targets check. A violation is thrown as a logic_error.
namespace plumb::fuzz {

void promise(bool kept, const char* what);

void check_finding(const Finding& finding);
void check_findings(const Findings& findings);

template <class Outcome>
bool accepted(const Outcome& outcome) {
  if (!outcome.ok()) check_finding(outcome.finding());
  return outcome.ok();
}

// Whether an outcome is a success, or a failure that the virtual disk is to blame for.
template <class Outcome>
bool succeeded_if_read(const Outcome& outcome) {
  return accepted(outcome) || outcome.finding().code == Code::read_failed;
}

}  // namespace plumb::fuzz

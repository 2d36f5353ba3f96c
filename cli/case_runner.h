#pragma once

#include "cli/console.h"
#include "cli/options.h"
#include "conformance/case.h"

namespace plumb {

// Runs the cases that the options select, and prints each verdict as it comes.
Status run_cases(std::vector<Case> cases, const CaseOptions& options, Console& console);

}  // namespace plumb

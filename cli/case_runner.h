#pragma once

#include "cli/console.h"
#include "cli/options.h"
#include "conformance/case.h"

namespace plumb {

// Runs those that the options choose, and prints each verdict as it comes.
Status run_cases(std::vector<Case> cases, const CaseOptions& options, Console& console);

}  // namespace plumb

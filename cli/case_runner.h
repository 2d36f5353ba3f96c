#pragma once

#include "cli/console.h"
#include "conformance/case.h"

namespace plumb {

void keep_cases_named(std::string_view part, std::vector<Case>& cases);

// Runs those that have `filter` in their names, and shows each verdict and then the totals.
Status run_cases(std::vector<Case> cases, const std::string& filter, Console& console);

}  // namespace plumb

#pragma once

#include "conformance/cases/harness.h"

namespace plumb {

// The cases for another engine on one model, and then the loader cases.
Result<std::vector<Case>> engine_suite(const ModelFiles& files, const HarnessOptions& options,
                                       Findings& warnings);

// The same on each of the catalogue's seeded models, and the chat cases on a scripted model of each
// family, for an engine that we start.
Result<std::vector<Case>> seeded_engine_suite(const HarnessOptions& options);

}  // namespace plumb

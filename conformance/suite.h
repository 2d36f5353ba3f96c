#pragma once

#include <optional>
#include <vector>

#include "conformance/case.h"
#include "conformance/golden.h"
#include "load/model_files.h"
#include "runtime/placement.h"

namespace plumb {

// The cases on the embedded models, which fixtures/suite.json lists.
Result<std::vector<Case>> embedded_suite(const PlacementRequest& placement);

// The cases for any model. Without a `golden`, an embedded one is used if it is this model's.
Result<std::vector<Case>> model_suite(const ModelFiles& files, std::optional<Golden> golden,
                                      const PlacementRequest& placement, Findings& warnings);

}  // namespace plumb

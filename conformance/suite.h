#pragma once

#include <optional>
#include <vector>

#include "conformance/case.h"
#include "conformance/golden.h"
#include "load/model_files.h"
#include "runtime/placement.h"

namespace plumb {

struct Suite {
  std::vector<Case> cases;
  Placement placement;  // That the cases start from, and vary.
};

// The cases on the embedded models, which fixtures/suite.json lists.
Result<Suite> embedded_suite(const PlacementRequest& asked);

// The cases for any model. Without a `golden`, an embedded one is used if it is this model's.
Result<Suite> model_suite(const ModelFiles& files, std::optional<Golden> golden,
                          const PlacementRequest& asked, Findings& warnings);

}  // namespace plumb

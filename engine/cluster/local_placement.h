#pragma once

#include "model/model.h"
#include "runtime/placement.h"

namespace plumb {

// Places a model in this process alone. Also refuses, before anything is allocated, a job that does
// not fit the memory.
Result<Placement> choose_placement(const Model& model, const PlacementRequest& request, JobSize job,
                                   Findings& warnings);

}  // namespace plumb

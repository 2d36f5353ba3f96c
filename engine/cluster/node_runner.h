#pragma once

#include "cluster/planner/planner.h"
#include "runtime/runner.h"
#include "transport/mesh.h"

namespace plumb {

PlanOutline outline_of(const Plan& plan);

// Sends the workers of `plan` their shares, dismisses the other workers, and loads the root's own.
Result<LoadedModel> load_on_nodes(std::unique_ptr<Mesh> mesh, const Model& model, const Plan& plan,
                                  const ClusterProfile& cluster_profile, Placement placement,
                                  const std::string& isa, const Progress& progress);

}  // namespace plumb

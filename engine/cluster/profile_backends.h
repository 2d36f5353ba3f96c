#pragma once

#include "cluster/planner/problem.h"

// To the planner, the devices of one process are nodes like any others.
namespace plumb {

// `node` as it is when it computes on `backend`.
NodeFacts on_backend(NodeFacts node, const Backend& backend);

// Swaps `backend` to the front. The first backend is the root, which is in every plan.
void put_first(size_t backend, std::vector<Backend>& backends, ClusterProfile& cluster_profile);

// Fills in problem.cluster_profile, and measures only if the planner has a choice to make. If
// backends may be left idle, the fastest is moved to the front.
Status profile_backends(std::vector<Backend>& backends, const PlacementRequest& request,
                        Problem& problem);

}  // namespace plumb

#pragma once

#include "cluster/planner/problem.h"

// To the planner, the devices of one process are nodes like any others.
namespace plumb {

// `node` as it is when it computes on `backend`.
NodeFacts on_backend(NodeFacts node, const Backend& backend);

// The first site has a part in every plan.
void put_first(size_t backend, std::vector<Backend>& backends, ClusterProfile& cluster_profile);

// Fills in the problem's survey; it measures only if the planner has something to choose. Where
// it may leave sites idle, the fastest becomes the first.
Status profile_backends(std::vector<Backend>& backends, const PlacementRequest& request,
                        Problem& problem);

}  // namespace plumb

#pragma once

#include "cluster/cluster.h"
#include "cluster/planner/problem.h"

// The root's side of a job, up to the plan.
namespace plumb {

// Joins the workers to the root and to each other, and lists all nodes in `cluster_profile`.
Result<std::unique_ptr<Mesh>> meet_workers(const Cluster& cluster, const PlacementRequest& request,
                                           const Backend& backend, ClusterProfile& cluster_profile);

// Fills in the speeds and links of problem.cluster_profile.
Status measure_nodes(Mesh& mesh, Problem& problem, const std::string& isa, const Backend& backend);

Result<NodeSpeed> measure_alone(const Problem& problem, const NodeFacts& root,
                                const std::string& isa, const Backend& backend);

}  // namespace plumb

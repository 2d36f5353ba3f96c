#pragma once

#include "cluster/cluster.h"
#include "cluster/planner/problem.h"

// The root's side of a job, up to the plan.
namespace plumb {

// Joins the workers to the root and to each other. `cluster_profile` gets the devices of all, those
// that `describe_root` gives first.
Result<std::unique_ptr<Mesh>> meet_workers(
    const Cluster& cluster, const PlacementRequest& request,
    const std::function<Result<std::vector<NodeFacts>>()>& describe_root,
    ClusterProfile& cluster_profile);

// Fills in the speeds and links of problem.cluster_profile.
Status measure_nodes(Mesh& mesh, Problem& problem, const std::string& isa,
                     std::span<const Backend> backends);

Result<NodeSpeed> measure_alone(const Problem& problem, const NodeFacts& root,
                                const std::string& isa, const Backend& backend);

}  // namespace plumb

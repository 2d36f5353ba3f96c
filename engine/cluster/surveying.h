#pragma once

#include "cluster/cluster.h"
#include "cluster/planner/problem.h"

// The root's side of a job, up to the plan.
namespace plumb {

// Joins the workers to the root and to each other, and lists all nodes in `survey`.
Result<std::unique_ptr<Mesh>> meet_workers(const Cluster& cluster, const PlacementRequest& request,
                                           const Site& site, Survey& survey);

// Fills in the speeds and links of the problem's survey.
Status measure_nodes(Mesh& mesh, Problem& problem, const std::string& isa, const Site& site);

Result<NodeSpeed> measure_alone(const Problem& problem, const NodeFacts& root,
                                const std::string& isa, const Site& site);

}  // namespace plumb

#pragma once

#include "cluster/planner/problem.h"

// To the planner, the devices of one process are nodes like any others.
namespace plumb {

// `node` as it is when it computes on `site`.
NodeFacts on_site(NodeFacts node, const Site& site);

// The first site has a part in every plan.
void put_first(size_t site, std::vector<Site>& sites, Survey& survey);

// Fills in the problem's survey; it measures only if the planner has something to choose. Where
// it may leave sites idle, the fastest becomes the first.
Status survey_sites(std::vector<Site>& sites, const PlacementRequest& request, Problem& problem);

}  // namespace plumb

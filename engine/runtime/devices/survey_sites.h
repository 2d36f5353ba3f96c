#pragma once

#include "runtime/planner/problem.h"

// To the planner, the devices of one process are nodes like any others.
namespace plumb {

// `node` as it is when it computes on `site`.
NodeFacts on_site(NodeFacts node, const Site& site);

// Fills in the problem's survey; it measures only if the planner has something to choose. With
// `auto` the fastest site becomes the first, since that one always works.
Status survey_sites(std::vector<Site>& sites, const PlacementRequest& request, Problem& problem);

}  // namespace plumb

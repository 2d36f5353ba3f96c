#pragma once

#include "cluster/planner/planner.h"

// What the planner has to say to the user.
namespace plumb {

// For the nearest miss: need and budget of each node, and the changes that would make it fit.
Finding refusal_for(const Problem& problem, const Plan& nearest);

// Why nodes stay idle or the rows split was passed over, or that one node would be faster.
Findings plan_warnings(const Problem& problem, const Decision& decision);

}  // namespace plumb

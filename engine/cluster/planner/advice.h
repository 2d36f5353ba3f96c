#pragma once

#include "cluster/planner/planner.h"

// What the planner has to say to the user.
namespace plumb {

// For the plan that comes closest to fitting: each node's need and budget, and what would fit.
Finding refusal_for(const Problem& problem, const Plan& nearest);

// Why nodes stay idle or the rows split was passed over, or that one node would be faster.
Findings plan_warnings(const Problem& problem, const Decision& decision);

}  // namespace plumb

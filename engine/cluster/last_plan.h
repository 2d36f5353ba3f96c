#pragma once

#include "cluster/planner/planner.h"

// The plan that was last used for a model on these nodes. It is kept only if a worker has a cache,
// and losing it costs only the sending of some weights, so nothing here fails.
namespace plumb {

std::optional<PlanOutline> recall_plan(const Problem& problem);
void remember_plan(const Problem& problem, const PlanOutline& plan);

}  // namespace plumb

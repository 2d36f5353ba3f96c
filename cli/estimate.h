#pragma once

#include "cli/console.h"
#include "diagnose/memory_estimate.h"
#include "runtime/placement.h"

namespace plumb {

// In place of a plan, for a model that passes can_estimate().
Status show_estimate(const InspectedModel& inspected, const PlacementRequest& request, JobSize job,
                     Console& console);

}  // namespace plumb

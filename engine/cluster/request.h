#pragma once

#include "cluster/cluster.h"
#include "runtime/placement.h"

// The parts of a PlacementRequest that take a look at the system.
namespace plumb {

// With what this process holds by now, which its budget has to cover too.
PlacementRequest as_of_now(PlacementRequest request);

// Each list has one HOST:PORT or more, apart by commas or white space.
Result<std::vector<WorkerAddress>> named_workers(const std::vector<std::string>& lists,
                                                 double timeout);

}  // namespace plumb

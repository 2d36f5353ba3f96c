#pragma once

#include "cluster/cluster.h"
#include "runtime/placement.h"

// The parts of a PlacementRequest that depend on the state of the system.
namespace plumb {

// Updates resident_bytes to this process's current memory, which its budget has to cover too.
PlacementRequest as_of_now(PlacementRequest request);

// Each list has one HOST:PORT or more, separated by commas or white space.
Result<std::vector<WorkerAddress>> named_workers(const std::vector<std::string>& lists,
                                                 double timeout);

}  // namespace plumb

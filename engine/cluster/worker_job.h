#pragma once

#include "cluster/worker.h"
#include "transport/mesh.h"

namespace plumb {

// A worker's part in one job, from its answer to the hello on. It returns only with a finding,
// which may be that the root has left. Every command from the root is validated.
Finding follow_orders(Mesh& mesh, const WorkerSettings& settings);

}  // namespace plumb

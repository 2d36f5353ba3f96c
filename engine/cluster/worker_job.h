#pragma once

#include "cluster/worker.h"
#include "transport/mesh.h"

namespace plumb {

// A worker's part in one job, from its answer to the hello on. It returns only with a finding,
// which may be that the root has left. Nothing in an order is taken on trust.
Finding follow_orders(Mesh& mesh, const WorkerSettings& settings);

}  // namespace plumb

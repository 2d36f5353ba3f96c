#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "transport/mesh.h"

namespace plumb {

struct WorkerAddress {
  std::string name;     // For the user.
  std::string address;  // For the transport.
};

// The workers that a root may use, one job at a time.
struct Cluster {
  std::shared_ptr<Transport> transport;
  std::vector<WorkerAddress> workers;
  double timeout = default_timeout;
  bool recover = false;                // Go on without a worker that is lost.
  std::optional<LinkModel> link = {};  // To emulate, between nodes of one host.
  // If the workers are this process's own: ends them, and starts as many anew.
  std::function<Result<std::vector<WorkerAddress>>()> restart = {};
};

}  // namespace plumb

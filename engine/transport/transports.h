#pragma once

#include <memory>

#include "transport/address.h"
#include "transport/cluster_key.h"
#include "transport/transport.h"

// Each of these fails with a finding in a build that lacks its library.
namespace plumb {

// For a root, which only dials. With a key, all traffic is authenticated and encrypted.
Result<std::unique_ptr<Transport>> zeromq_dialer(const std::optional<ClusterKey>& key);

// For a worker. A port of 0 in `address` is replaced by the one that the system chose.
Result<std::unique_ptr<Transport>> zeromq_listener(Address& address,
                                                   const std::optional<ClusterKey>& key);

struct MpiWorld {
  std::unique_ptr<Transport> transport;  // Its addresses are ranks. Ending it ends MPI.
  size_t rank = 0;
  size_t size = 1;
};

// Whether a launcher such as mpirun or srun started this process. Only then join its world, once.
bool launched_by_mpi();
Result<MpiWorld> join_mpi_world();

}  // namespace plumb

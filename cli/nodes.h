#pragma once

#include "cli/console.h"
#include "cli/options.h"
#include "cluster/cluster.h"
#include "platform/child_process.h"
#include "transport/transports.h"

namespace plumb {

// The other nodes of one command: those of --workers, of --nodes, or of an MPI launcher. It has to
// outlive the command's last output, since finalizing MPI may end the process.
class Nodes {
 public:
  // Sets the cluster in the placement of `options`.
  Status gather(Options& options);

  // Under an MPI launcher, every rank but the first is a worker, and prints nothing.
  Status join_launcher();
  bool is_launched_worker() const { return world_.rank != 0; }
  Status serve_launched(Options options) const;

 private:
  Result<std::vector<WorkerAddress>> start_local_workers(const Options& options, size_t count);

  std::vector<std::unique_ptr<ChildProcess>> children_;
  MpiWorld world_;
  std::shared_ptr<Transport> launcher_;
};

}  // namespace plumb

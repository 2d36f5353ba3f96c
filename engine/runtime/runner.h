#pragma once

#include "runtime/forward.h"
#include "runtime/placement.h"

namespace plumb {

// Has all the shards of a model run the same batches, wherever they are.
class Runner {
 public:
  static constexpr size_t most_batches = 64;

  virtual ~Runner() = default;

  // A record for each shard. After a failure it may refuse all further work.
  virtual Result<std::vector<PassRecord>> run(std::span<const Batch> batches,
                                              const LogitsSink& sink) = 0;

  // Between passes: fails once a node is lost.
  virtual Status health() { return {}; }

  // The peak resident memory of each node's process.
  virtual Result<std::vector<uint64_t>> peak_memory_by_node() = 0;
};

struct LoadedModel {
  Placement placement;
  std::unique_ptr<Runner> runner;
};

// With every shard in this process.
Result<LoadedModel> load_here(const Model& model, const Placement& placement,
                              const Progress& progress);

}  // namespace plumb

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

  // How many nodes can work on different batches at once. If several, a batch that watches nothing
  // may also run in two calls, as in ForwardPass. Each returns the records of its part of the work.
  // run() and peak_memory_by_node() require that every batch has finished.
  virtual size_t stages() const { return 1; }
  virtual Result<std::vector<PassRecord>> begin(const Batch& batch);
  virtual Result<std::vector<PassRecord>> finish(const Batch& batch, const LogitsSink& sink);

  // If not, a pass has to start its sequences afresh, and may have any number of batches.
  virtual bool keeps_state() const { return true; }

  // Between passes: fails once a node is lost.
  virtual Status health() { return {}; }

  // The peak resident memory of each node's process.
  virtual Result<std::vector<uint64_t>> peak_memory_by_node() = 0;
};

struct LoadedModel {
  Placement placement;
  std::unique_ptr<Runner> runner;
};

// What the shards of this process run on.
struct LocalDevices {
  std::vector<Backend> backends;  // One for each shard; none if all are on the CPU.
  cpu::Isa isa;
  uint64_t threads = 0;  // Of each shard.
};

// Loads a shard for each of `groups`. The runner gives each a thread, and the first the sink.
Result<std::unique_ptr<Runner>> load_shards(const Model& model,
                                            std::vector<std::unique_ptr<Group>> groups,
                                            const Layout& layout, const PassSettings& settings,
                                            const LocalDevices& devices, const Progress& progress);

// With every shard in this process.
Result<LoadedModel> load_here(const Model& model, const Placement& placement,
                              const Progress& progress);

}  // namespace plumb

#pragma once

#include "runtime/devices/backend.h"
#include "runtime/forward.h"

namespace plumb {

// One shard of a loaded model, with what it runs on.
struct Shard {
  // `neighbours` is how many shards this process has, with this one.
  static Result<Shard> load(const Model& model, std::unique_ptr<Group> group, const Layout& layout,
                            const PassSettings& settings, cpu::Isa isa, uint64_t threads,
                            const Progress& progress, const Backend& backend,
                            size_t neighbours = 1);

  // On a failure or an exception it abandons the group, so that other shards stop waiting.
  Result<PassRecord> run(std::span<const Batch> batches, const LogitsSink& sink) const;

  std::unique_ptr<Group> group;
  std::unique_ptr<Device> device;
  std::unique_ptr<Device> expert_device;  // The CPU, beside a GPU with --cpu-moe; else null.
  std::unique_ptr<ForwardPass> pass;
};

}  // namespace plumb

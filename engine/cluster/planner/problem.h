#pragma once

#include "cluster/planner/cluster_profile.h"
#include "cluster/planner/model_profile.h"
#include "runtime/placement.h"

namespace plumb {

// The planner's whole input.
struct Problem {
  ModelProfile profile;
  PassSettings settings;
  JobSize job;
  ClusterProfile cluster_profile;
  std::optional<Split> split;  // If the user chose.
  bool use_every_node = false;
  std::vector<double> proportions = {};  // If the user chose; they add up to 1.
  // So many whole layers go to the GPUs, and the rest to the CPUs. `proportions` then divide them
  // among the GPUs.
  std::optional<uint64_t> gpu_layers = {};
  std::optional<Replication> replication = {};  // If the user chose.

  // What the rows split has to have room for.
  Replication least_replication() const { return replication.value_or(Replication::none); }
  const ModelConfig& config() const { return profile.config(); }
  bool has_host_experts(const NodeFacts& node) const { return settings.cpu_moe && node.is_gpu(); }
};

}  // namespace plumb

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

  const ModelConfig& config() const { return profile.config(); }
};

}  // namespace plumb

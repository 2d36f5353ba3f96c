#pragma once

#include <algorithm>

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
  bool rows_are_unsafe = false;          // Unlike devices could pick different experts.

  const ModelConfig& config() const { return profile.config(); }

  bool has_unlike_devices() const {
    const std::vector<NodeFacts>& nodes = cluster_profile.nodes;
    return std::ranges::adjacent_find(nodes, std::not_equal_to(), &NodeFacts::gpu) != nodes.end();
  }

  // The workload that plans are compared on. It is fixed for unlike devices: they give different
  // bits, so the job's size must not choose between them.
  Workload work() const {
    constexpr Workload usual{256, 256, 0};
    return has_unlike_devices() ? job.own_work.value_or(usual) : job.work();
  }
};

}  // namespace plumb

#pragma once

#include <algorithm>

#include "cluster/planner/memory_need.h"

namespace plumb {

struct PlannedNode {
  size_t rank = 0;  // In the ClusterProfile.
  Share share;
  MemoryNeed need;
  std::optional<uint64_t> budget;
  std::optional<uint64_t> expert_budget = {};  // What the rest of the plan leaves of the host's.

  uint64_t device_shortfall() const {
    return need.total() - std::min(need.total(), budget.value_or(UINT64_MAX));
  }
  uint64_t expert_shortfall() const {
    return need.expert_bytes - std::min(need.expert_bytes, expert_budget.value_or(UINT64_MAX));
  }
  uint64_t shortfall() const { return device_shortfall() + expert_shortfall(); }
};

// One way to run the job, and what it would cost.
struct Plan {
  Split split = Split::rows;
  std::vector<double> proportions;
  std::vector<PlannedNode> nodes;  // The root first.
  bool cpu_moe = false;            // It has a GPU that leaves its routed experts to the CPU.
  Replication replication = Replication::none;

  double eval_seconds = 0;  // These three are for one generated token.
  double latency_seconds = 0;
  double transfer_seconds = 0;
  uint64_t exchanges = 0;
  std::pair<size_t, size_t> slowest_link;  // Of those that it uses, by ranks.
  std::pair<size_t, size_t> narrowest_link;
  double prompt_token_seconds = 0;
  double job_seconds = 0;

  double token_seconds() const { return eval_seconds + latency_seconds + transfer_seconds; }
  double shortfall() const;
  bool fits() const { return shortfall() == 0; }
  std::vector<size_t> members() const;
};

// `members` are ranks in ascending order from 0, each with its proportion. The rows split
// replicates what the user chose, or else `replication`.
Plan assess(const Problem& problem, const std::vector<size_t>& members, Split split,
            std::vector<double> proportions, Replication replication = Replication::none);

std::optional<uint64_t> budget_among(const ClusterProfile& cluster_profile,
                                     const std::vector<size_t>& members, size_t rank);

// A member's speed while the other members on its host work too.
NodeSpeed speed_among(const ClusterProfile& cluster_profile, const std::vector<size_t>& members,
                      size_t rank);

}  // namespace plumb

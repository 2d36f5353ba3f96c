#pragma once

#include "cluster/planner/memory_need.h"

namespace plumb {

struct PlannedNode {
  size_t rank = 0;  // In the ClusterProfile.
  Share share;
  MemoryNeed need;
  std::optional<uint64_t> budget;

  uint64_t shortfall() const {
    return budget && need.total() > *budget ? need.total() - *budget : 0;
  }
};

// One way to run the job, and what it would cost.
struct Plan {
  Split split = Split::rows;
  std::vector<double> proportions;
  std::vector<PlannedNode> nodes;  // The root first.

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

// `members` are ranks in ascending order from 0, each with its proportion.
Plan assess(const Problem& problem, const std::vector<size_t>& members, Split split,
            std::vector<double> proportions);

std::optional<uint64_t> budget_among(const ClusterProfile& cluster_profile,
                                     const std::vector<size_t>& members, size_t rank);

// A member's speed while the other members on its host work too.
NodeSpeed speed_among(const ClusterProfile& cluster_profile, const std::vector<size_t>& members,
                      size_t rank);

}  // namespace plumb

#pragma once

#include "cluster/planner/plan.h"

namespace plumb {

// A plan as it is remembered from one start to the next.
struct PlanOutline {
  Split split = Split::rows;
  std::vector<uint64_t> members;
  std::vector<double> proportions;
  Replication replication = Replication::none;

  bool is_sound(size_t nodes) const;
};

struct Decision {
  Plan chosen;  // If none fits, the one that comes closest.
  bool kept = false;
  std::vector<Plan> considered;  // The best for each split and number of nodes; one node first.
};

// Shares follow speed, as far as memory allows. The rows split replicates what pays.
Plan share_out(const Problem& problem, const std::vector<size_t>& members, Split split);

// `last` stays unless another plan is clearly better, since its weights are in the workers' caches.
Decision decide(const Problem& problem, const std::optional<PlanOutline>& last = {});

}  // namespace plumb

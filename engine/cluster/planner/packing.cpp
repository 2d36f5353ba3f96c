#include "cluster/planner/packing.h"

#include <algorithm>

#include "cluster/planner/plan.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

std::vector<uint64_t> budgets_of(const ClusterProfile& cluster_profile,
                                 const std::vector<size_t>& members) {
  std::vector<uint64_t> budgets;
  budgets.reserve(members.size());
  for (const size_t rank : members) {
    budgets.push_back(budget_among(cluster_profile, members, rank).value_or(UINT64_MAX));
  }
  return budgets;
}

bool has_room_for_weights_and_cache(const Problem& problem, std::span<const uint64_t> budgets) {
  const double whole[] = {1};
  const MemoryNeed need =
      memory_need(problem, lay_out(problem.config(), Split::rows, whole), 0, {});
  double room = 0;
  for (const uint64_t budget : budgets) room += static_cast<double>(budget);
  return room >= static_cast<double>(need.weight_bytes + need.cache_bytes);
}

// The root, and the workers that could hold at least an empty share.
std::vector<size_t> nodes_with_room(const Problem& problem, Split split) {
  std::vector<size_t> ranks = all_ranks(problem.cluster_profile.nodes.size());
  std::vector<double> all_on_the_root(ranks.size());
  all_on_the_root.front() = 1;
  const Layout layout =
      lay_out(problem.config(), split, all_on_the_root, problem.least_replication());
  std::erase_if(ranks, [&](size_t rank) {
    const NodeFacts& node = problem.cluster_profile.nodes[rank];
    return rank != 0 &&
           memory_need(problem, layout, rank, node).total() > node.budget().value_or(UINT64_MAX);
  });
  return ranks;
}

}  // namespace

// Shares are contiguous ranges in rank order, and a longer one never needs less memory. So if any
// division fits, the greedy one does, where each node in turn takes all that it can.
std::optional<std::vector<double>> pack(const Problem& problem, const std::vector<size_t>& members,
                                        Split split) {
  const std::vector<uint64_t> budgets = budgets_of(problem.cluster_profile, members);
  const bool cpu_moe = problem.settings.cpu_moe;
  if (!cpu_moe && !has_room_for_weights_and_cache(problem, budgets)) return std::nullopt;
  const uint64_t steps = split == Split::rows ? 1 << 16 : problem.config().layers.size();
  std::vector<double> parts(members.size());
  uint64_t left = steps;
  for (size_t i = 0; i < members.size(); ++i) {
    const NodeFacts& node = problem.cluster_profile.node(members[i], members.size());
    const auto fits_with = [&](uint64_t own) {
      parts.back() = static_cast<double>(left - own);
      parts[i] = static_cast<double>(own);
      const Layout layout = lay_out(problem.config(), split, parts, problem.least_replication());
      const MemoryNeed need = memory_need(problem, layout, i, node);
      return need.total() <= budgets[i] &&
             need.expert_bytes <= node.available_bytes.value_or(UINT64_MAX);
    };
    uint64_t own = i + 1 == members.size() ? left : 0;
    for (uint64_t too_many = left + 1; too_many - own > 1;) {
      const uint64_t middle = own + (too_many - own) / 2;
      (fits_with(middle) ? own : too_many) = middle;
    }
    if (!fits_with(own)) return std::nullopt;
    left -= own;
  }
  for (double& part : parts) part /= static_cast<double>(steps);
  // Experts share their host's memory with whatever else is there.
  if (cpu_moe && !assess(problem, members, split, parts).fits()) return std::nullopt;
  return parts;
}

std::optional<FittingSplit> any_packing(const Problem& problem) {
  const bool on_all = problem.split || problem.use_every_node;
  for (const Split split : {Split::rows, Split::layers}) {
    if (split != problem.split.value_or(split)) continue;
    const std::vector<size_t> members =
        on_all ? all_ranks(problem.cluster_profile.nodes.size()) : nodes_with_room(problem, split);
    if (pack(problem, members, split)) return FittingSplit{split, members};
  }
  if (on_all || !pack(problem, {0}, Split::rows)) return std::nullopt;
  return FittingSplit{Split::rows, {0}};
}

}  // namespace plumb

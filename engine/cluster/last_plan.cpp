#include "cluster/last_plan.h"

#include <algorithm>

#include "base/hash.h"
#include "cluster/messages.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb {
namespace {

std::optional<std::string> plan_path(const Problem& problem) {
  const std::optional<std::string> folder = user_cache_folder("plans-v1");
  if (!folder || std::ranges::none_of(problem.cluster_profile.nodes, &NodeFacts::caches))
    return std::nullopt;
  std::string identity = to_wire(outline_of(problem.profile.model()));
  for (const NodeFacts& node : problem.cluster_profile.nodes) identity += to_wire(node.name);
  return join_path(*folder, format_hash(hash_bytes(bytes_of(identity))));
}

}  // namespace

std::optional<PlanOutline> recall_plan(const Problem& problem) {
  const std::optional<std::string> path = plan_path(problem);
  if (!path || !regular_file_size(*path)) return std::nullopt;
  const Result<std::string> bytes = read_stream(*path, 1 << 16);
  if (!bytes.ok()) return std::nullopt;
  if (auto plan = from_wire<PlanOutline>(*bytes)) return plan;
  return from_wire<PlanOutline>(*bytes + to_wire(Replication::none));  // Older files end before it.
}

void remember_plan(const Problem& problem, const PlanOutline& plan) {
  const std::optional<std::string> path = plan_path(problem);
  if (!path || !make_folders(parent_path(*path)).ok()) return;
  static_cast<void>(write_cache_file(*path, to_wire(plan)));
}

}  // namespace plumb

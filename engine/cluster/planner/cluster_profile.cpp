#include "cluster/planner/cluster_profile.h"

#include <algorithm>

#include "platform/cpu.h"
#include "platform/host.h"
#include "platform/memory.h"

namespace plumb {

std::optional<uint64_t> NodeFacts::budget(size_t sharing, size_t sharing_gpu) const {
  std::optional<uint64_t> on_host = memory_limit;
  if (!memory_limit && available_bytes) on_host = *available_bytes / sharing + resident_bytes;
  if (gpu.empty()) return on_host;
  const uint64_t on_gpu = gpu_bytes / (owns_gpu_bytes ? 1 : sharing_gpu);
  if (has_own_memory || !on_host) return on_gpu;
  return std::min(on_gpu, *on_host - std::min(*on_host, resident_bytes));
}

NodeFacts NodeFacts::on_its_host() const {
  NodeFacts facts = *this;
  facts.device = "cpu";
  facts.gpu.clear();
  facts.has_own_memory = false;
  return facts;
}

bool ClusterProfile::has_gpu() const { return std::ranges::any_of(nodes, &NodeFacts::is_gpu); }

bool ClusterProfile::root_has_gpu() const {
  return std::ranges::any_of(
      nodes, [](const NodeFacts& node) { return node.process == 0 && node.is_gpu(); });
}

Link link_through_host(const NodeFacts& a, const NodeFacts& b) {
  return {std::max(a.to_host.seconds, b.to_host.seconds),
          std::min(a.to_host.bytes_per_second, b.to_host.bytes_per_second)};
}

NodeFacts this_node(std::optional<uint64_t> memory_limit, uint64_t resident_bytes) {
  return {.name = "root",
          .host = host_identity(),
          .cpu = cpu_name(),
          .affinity = affinity_list(),
          .cores = usable_cores(),
          .memory_limit = memory_limit,
          .available_bytes = available_memory(),
          .resident_bytes = resident_bytes};
}

}  // namespace plumb

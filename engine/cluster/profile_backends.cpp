#include "cluster/profile_backends.h"

#include <algorithm>

#include "cluster/profiling.h"
#include "compute/selftest/seeded.h"
#include "platform/process.h"

namespace plumb {
namespace {

// The best time of several to bring a block to the host and back, which is what an exchange does.
Result<double> time_round_trip(Device& device, uint64_t columns) {
  const auto buffer = TRY(seeded_buffer(device, 1, columns, 0));
  std::vector<float> values(columns);
  double best = 1e9;
  for (int turn = 0; turn < 8; ++turn) {
    const double start = monotonic_seconds();
    TRY(device.read(*buffer, {0, 1}, {0, columns}, values));
    device.write(*buffer, {0, 1}, {0, columns}, values);
    best = std::min(best, monotonic_seconds() - start);
  }
  return best;
}

Result<Link> link_to_host(Backend backend) {
  constexpr double waking_a_thread = 20e-6;
  constexpr uint64_t large = 1 << 18;
  backend.budget_bytes.reset();
  const auto device = TRY(backend.open({cpu::usable_isas().front()}));
  const double small_seconds = TRY(time_round_trip(*device, 256));
  const double large_seconds = TRY(time_round_trip(*device, large));
  return Link{small_seconds + waking_a_thread, 4 * large / std::max(large_seconds, 1e-6)};
}

std::vector<NodeFacts> facts_of(const std::vector<Backend>& backends,
                                const PlacementRequest& request) {
  // --memory-limit covers all devices that use host memory, together.
  NodeFacts host = this_node({}, request.resident_bytes);
  if (request.memory_limit) {
    host.available_bytes =
        *request.memory_limit - std::min(*request.memory_limit, host.resident_bytes);
  }
  const uint64_t cpus = std::ranges::count(backends, nullptr, &Backend::gpu);
  host.threads =
      request.threads.value_or(std::max<uint64_t>(1, host.cores / std::max<uint64_t>(cpus, 1)));
  std::vector<NodeFacts> nodes;
  nodes.reserve(backends.size());
  for (const Backend& backend : backends) {
    nodes.push_back(on_backend(host, backend));
    nodes.back().name = backend.label;
  }
  return nodes;
}

Status measure_backends(const std::vector<Backend>& backends, const std::string& isa,
                        Problem& problem) {
  ClusterProfile& cluster_profile = problem.cluster_profile;
  std::vector<Link> to_host;
  for (size_t i = 0; i < backends.size(); ++i) {
    NodeFacts& node = cluster_profile.nodes[i];
    const size_t first =
        std::ranges::find(backends, backends[i].id(), &Backend::id) - backends.begin();
    node.speed_alone = first < i ? cluster_profile.nodes[first].speed_alone
                                 : TRY(measure_alone(problem, node, isa, backends[i]));
    // What shares a GPU, or the host's memory, is taken to share its speed.
    const auto sharing = static_cast<double>(std::ranges::count_if(
        cluster_profile.nodes,
        [&](const NodeFacts& other) { return other.shares_memory_with(node); }));
    node.speed = {node.speed_alone.bytes_per_second / sharing,
                  node.speed_alone.products_per_second / sharing};
    to_host.push_back(first < i ? to_host[first] : TRY(link_to_host(backends[i])));
  }
  for (size_t a = 0; a < backends.size(); ++a) {
    for (size_t b = 0; b < backends.size(); ++b) {
      if (a == b) continue;
      cluster_profile.links[a][b] = {
          std::max(to_host[a].seconds, to_host[b].seconds),
          std::min(to_host[a].bytes_per_second, to_host[b].bytes_per_second)};
    }
  }
  return {};
}

void put_fastest_first(std::vector<Backend>& backends, ClusterProfile& cluster_profile) {
  const auto speed = [](const NodeFacts& node) { return node.speed_alone.bytes_per_second; };
  const size_t best =
      std::ranges::max_element(cluster_profile.nodes, {}, speed) - cluster_profile.nodes.begin();
  if (speed(cluster_profile.nodes[best]) >=
      1.2 * speed(cluster_profile.nodes[0])) {  // Less may be luck.
    put_first(best, backends, cluster_profile);
  }
}

}  // namespace

void put_first(size_t backend, std::vector<Backend>& backends, ClusterProfile& cluster_profile) {
  std::swap(backends[0], backends[backend]);
  std::swap(cluster_profile.nodes[0], cluster_profile.nodes[backend]);
  std::swap(cluster_profile.links[0], cluster_profile.links[backend]);
  for (std::vector<Link>& row : cluster_profile.links) std::swap(row[0], row[backend]);
  cluster_profile.root_alone.reset();
}

NodeFacts on_backend(NodeFacts node, const Backend& backend) {
  if (!backend.gpu) {
    if (backend.budget_bytes) {
      node.memory_limit = std::min(*backend.budget_bytes, node.budget().value_or(UINT64_MAX));
    }
    return node;
  }
  const vulkan::GpuInfo& gpu = backend.gpu->info();
  node.device = backend.id();
  node.gpu = gpu.name + ", " + gpu.driver;
  // For what the driver itself takes, and the desktop.
  const uint64_t reserve = std::min<uint64_t>(gpu.free_bytes / 10, 512 << 20);
  node.gpu_bytes = backend.budget_bytes.value_or(gpu.free_bytes - reserve);
  node.owns_gpu_bytes = backend.budget_bytes.has_value();
  node.has_own_memory = gpu.kind == vulkan::GpuKind::discrete;
  return node;
}

Status profile_backends(std::vector<Backend>& backends, const PlacementRequest& request,
                        Problem& problem) {
  ClusterProfile& cluster_profile = problem.cluster_profile;
  cluster_profile.nodes = facts_of(backends, request);
  cluster_profile.links.assign(backends.size(), std::vector<Link>(backends.size(), {0, 1e9}));
  cluster_profile.of_devices = true;
  const bool alike = std::ranges::count(cluster_profile.nodes, cluster_profile.nodes[0].gpu,
                                        &NodeFacts::gpu) == std::ssize(cluster_profile.nodes);
  const bool is_settled =
      backends.size() == 1 || (request.split && (alike || !request.tensor_split.empty()));
  if (is_settled && !request.wants_prediction) return {};
  TRY(measure_backends(backends, request.isa, problem));
  if (!request.split && request.tensor_split.empty() && !problem.use_every_node)
    put_fastest_first(backends, cluster_profile);
  return {};
}

}  // namespace plumb

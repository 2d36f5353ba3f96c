#include "cluster/survey_sites.h"

#include <algorithm>

#include "cluster/surveying.h"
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

Result<Link> link_to_host(Site site) {
  constexpr double waking_a_thread = 20e-6;
  constexpr uint64_t large = 1 << 18;
  site.budget_bytes.reset();
  const auto device = TRY(site.open({cpu::usable_isas().front()}));
  const double small_seconds = TRY(time_round_trip(*device, 256));
  const double large_seconds = TRY(time_round_trip(*device, large));
  return Link{small_seconds + waking_a_thread, 4 * large / std::max(large_seconds, 1e-6)};
}

std::vector<NodeFacts> facts_of(const std::vector<Site>& sites, const PlacementRequest& request) {
  // The node's limit is for all that live in its memory together.
  NodeFacts host = this_node({}, request.resident_bytes);
  if (request.memory_limit) {
    host.available_bytes =
        *request.memory_limit - std::min(*request.memory_limit, host.resident_bytes);
  }
  const uint64_t cpus = std::ranges::count(sites, nullptr, &Site::gpu);
  host.threads =
      request.threads.value_or(std::max<uint64_t>(1, host.cores / std::max<uint64_t>(cpus, 1)));
  std::vector<NodeFacts> nodes;
  nodes.reserve(sites.size());
  for (const Site& site : sites) {
    nodes.push_back(on_site(host, site));
    nodes.back().name = site.label;
  }
  return nodes;
}

Status measure_sites(const std::vector<Site>& sites, const std::string& isa, Problem& problem) {
  Survey& survey = problem.survey;
  std::vector<Link> to_host;
  for (size_t i = 0; i < sites.size(); ++i) {
    NodeFacts& node = survey.nodes[i];
    const size_t first = std::ranges::find(sites, sites[i].id(), &Site::id) - sites.begin();
    node.speed_alone = first < i ? survey.nodes[first].speed_alone
                                 : TRY(measure_alone(problem, node, isa, sites[i]));
    // What shares a GPU, or the host's memory, is taken to share its speed.
    const auto sharing = static_cast<double>(std::ranges::count_if(
        survey.nodes, [&](const NodeFacts& other) { return other.shares_memory_with(node); }));
    node.speed = {node.speed_alone.bytes_per_second / sharing,
                  node.speed_alone.products_per_second / sharing};
    to_host.push_back(first < i ? to_host[first] : TRY(link_to_host(sites[i])));
  }
  for (size_t a = 0; a < sites.size(); ++a) {
    for (size_t b = 0; b < sites.size(); ++b) {
      if (a == b) continue;
      survey.links[a][b] = {std::max(to_host[a].seconds, to_host[b].seconds),
                            std::min(to_host[a].bytes_per_second, to_host[b].bytes_per_second)};
    }
  }
  return {};
}

void put_fastest_first(std::vector<Site>& sites, Survey& survey) {
  const auto speed = [](const NodeFacts& node) { return node.speed_alone.bytes_per_second; };
  const size_t best = std::ranges::max_element(survey.nodes, {}, speed) - survey.nodes.begin();
  if (speed(survey.nodes[best]) >= 1.2 * speed(survey.nodes[0])) {  // Less may be luck.
    put_first(best, sites, survey);
  }
}

}  // namespace

void put_first(size_t site, std::vector<Site>& sites, Survey& survey) {
  std::swap(sites[0], sites[site]);
  std::swap(survey.nodes[0], survey.nodes[site]);
  std::swap(survey.links[0], survey.links[site]);
  for (std::vector<Link>& row : survey.links) std::swap(row[0], row[site]);
  survey.root_alone.reset();
}

NodeFacts on_site(NodeFacts node, const Site& site) {
  if (!site.gpu) {
    if (site.budget_bytes) {
      node.memory_limit = std::min(*site.budget_bytes, node.budget().value_or(UINT64_MAX));
    }
    return node;
  }
  const vulkan::GpuInfo& gpu = site.gpu->info();
  node.device = site.id();
  node.gpu = gpu.name + ", " + gpu.driver;
  // For what the driver itself takes, and the desktop.
  const uint64_t reserve = std::min<uint64_t>(gpu.free_bytes / 10, 512 << 20);
  node.gpu_bytes = site.budget_bytes.value_or(gpu.free_bytes - reserve);
  node.owns_gpu_bytes = site.budget_bytes.has_value();
  node.has_own_memory = gpu.kind == vulkan::GpuKind::discrete;
  return node;
}

Status survey_sites(std::vector<Site>& sites, const PlacementRequest& request, Problem& problem) {
  Survey& survey = problem.survey;
  survey.nodes = facts_of(sites, request);
  survey.links.assign(sites.size(), std::vector<Link>(sites.size(), {0, 1e9}));
  survey.of_devices = true;
  const bool alike = std::ranges::count(survey.nodes, survey.nodes[0].gpu, &NodeFacts::gpu) ==
                     std::ssize(survey.nodes);
  const bool is_settled =
      sites.size() == 1 || (request.split && (alike || !request.tensor_split.empty()));
  if (is_settled && !request.wants_prediction) return {};
  TRY(measure_sites(sites, request.isa, problem));
  if (!request.split && request.tensor_split.empty() && !problem.use_every_node)
    put_fastest_first(sites, survey);
  return {};
}

}  // namespace plumb

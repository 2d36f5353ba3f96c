#include "cluster/planner/selection.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "cluster/planner/offload.h"

namespace plumb {
namespace {

// A share for each device, or each GPU with -ngl; or one for each process, whose devices get equal
// parts of it.
Status take_proportions(const PlacementRequest& request, Problem& problem) {
  const std::vector<double>& given = request.tensor_split;
  if (given.empty()) return {};
  const ClusterProfile& cluster_profile = problem.cluster_profile;
  const bool of_gpus = request.gpu_layers && cluster_profile.has_gpu();
  std::vector<size_t> takers;
  std::map<size_t, std::vector<size_t>> by_process;
  for (size_t rank = 0; rank < cluster_profile.nodes.size(); ++rank) {
    if (of_gpus && !cluster_profile.nodes[rank].is_gpu()) continue;
    takers.push_back(rank);
    by_process[cluster_profile.nodes[rank].process].push_back(rank);
  }
  const bool of_processes = !cluster_profile.of_devices && given.size() == by_process.size();
  const bool matches = given.size() == takers.size() || of_processes;
  const bool was_for_gpus = (request.gpu_layers || request.wants_gpu) && !cluster_profile.has_gpu();
  if (!matches && was_for_gpus) return {};
  const double sum = std::accumulate(given.begin(), given.end(), 0.0);
  if (!matches || !(sum > 1e-9)) {
    return failure(Code::bad_usage,
                   fmt::format("--tensor-split takes a share for each {}, and not all of them 0",
                               of_gpus ? "GPU of -ngl" : "device or node"),
                   {{"shares", given.size()}, {"needed", takers.size()}});
  }
  problem.proportions.assign(cluster_profile.nodes.size(), 0);
  auto share = given.begin();
  for (const auto& [process, ranks] : by_process) {
    const double parts = of_processes ? static_cast<double>(ranks.size()) : 1;
    for (const size_t rank : ranks) {
      problem.proportions[rank] = *share / sum / parts;
      if (!of_processes || rank == ranks.back()) ++share;
    }
  }
  return {};
}

Result<Problem> with_layer_count(const Problem& all, uint64_t count) {
  if (count == 0) return narrowed(all, [](const NodeFacts& node) { return !node.is_gpu(); });
  const uint64_t layers = all.config().layers.size();
  const bool root_has_gpu = all.cluster_profile.root_has_gpu();
  if (count > layers && root_has_gpu)
    return narrowed(all, [](const NodeFacts& node) { return node.is_gpu() && !node.spare; });
  if (all.split == Split::rows) {
    return failure(Code::bad_usage,
                   "this -ngl leaves a part of the model to the CPU, which needs the layers split",
                   {{"gpu_layers", count}, {"all_layers", layers + 1}},
                   "leave out --split rows, or give the CPU its rows with --tensor-split instead");
  }
  Problem problem = for_offloading(all);
  put_roots_gpu_first(problem.cluster_profile);
  problem.split = Split::layers;
  problem.gpu_layers = std::min(count - 1, layers);
  return problem;
}

Problem with_named_devices(const Problem& all, const PlacementRequest& request) {
  const bool is_divided = request.split || !request.tensor_split.empty();
  // With --cpu-moe the CPU has its part, and gets layers too only if the GPUs have no room.
  const bool has_only_experts = all.settings.cpu_moe && all.cluster_profile.of_devices &&
                                all.cluster_profile.has_gpu() && !is_divided;
  return narrowed(all, [&](const NodeFacts& node) {
    if (node.reserve || (node.spare && (is_divided || all.use_every_node))) return false;
    return node.is_gpu() || !has_only_experts;
  });
}

}  // namespace

Result<Problem> as_requested(const Problem& all, const PlacementRequest& request) {
  Result<Problem> problem = request.gpu_layers && all.cluster_profile.has_gpu()
                                ? with_layer_count(all, *request.gpu_layers)
                                : Result<Problem>(with_named_devices(all, request));
  if (problem.ok()) TRY(take_proportions(request, *problem));
  return problem;
}

std::optional<std::string_view> flag_against_offloading(const PlacementRequest& request) {
  if (request.gpu_layers) return "-ngl";
  if (!request.tensor_split.empty()) return "--tensor-split";
  if (request.split) return "--split";
  return std::nullopt;
}

Problem for_offloading(const Problem& all) {
  Problem problem = narrowed(all, [](const NodeFacts& node) {
    return !node.spare || (node.process == 0 && !node.is_gpu());
  });
  problem.split.reset();
  return problem;
}

}  // namespace plumb

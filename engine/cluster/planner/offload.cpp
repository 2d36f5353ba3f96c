#include "cluster/planner/offload.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/strings.h"
#include "cluster/planner/packing.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

bool is_roots_gpu(const NodeFacts& node) { return node.process == 0 && node.is_gpu(); }
bool is_roots_cpu(const NodeFacts& node) { return node.process == 0 && !node.is_gpu(); }

// As if they were the model's first layers.
uint64_t layers_with_room(const Problem& problem, size_t rank) {
  const ClusterProfile& cluster_profile = problem.cluster_profile;
  const uint64_t budget =
      budget_among(cluster_profile, all_ranks(cluster_profile.nodes.size()), rank)
          .value_or(UINT64_MAX);
  Layout layout{Split::layers, std::vector<Share>(cluster_profile.nodes.size())};
  uint64_t layers = 0;
  for (uint64_t too_many = problem.config().layers.size() + 1; too_many - layers > 1;) {
    const uint64_t middle = layers + (too_many - layers) / 2;
    layout.shares[rank] = {{0, middle}, rank == 0};
    const MemoryNeed need = memory_need(problem, layout, rank, cluster_profile.nodes[rank]);
    (need.total() <= budget ? layers : too_many) = middle;
  }
  return layers;
}

// Adds to `counts` whole layers for the GPUs, or for the CPUs.
void divide_layers(const Problem& problem, bool gpus, uint64_t layers,
                   std::vector<double>& counts) {
  std::vector<size_t> ranks = all_ranks(counts.size());
  std::erase_if(ranks,
                [&](size_t rank) { return problem.cluster_profile.nodes[rank].is_gpu() != gpus; });
  std::vector<double> weights;
  weights.reserve(ranks.size());
  for (const size_t rank : ranks) {
    weights.push_back(gpus && !problem.proportions.empty()
                          ? problem.proportions[rank]
                          : static_cast<double>(layers_with_room(problem, rank)));
  }
  if (std::accumulate(weights.begin(), weights.end(), 0.0) == 0) std::ranges::fill(weights, 1);
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  double dealt = 0;
  for (size_t i = 0; i < ranks.size(); ++i) {
    counts[ranks[i]] =
        std::round(static_cast<double>(layers) * weights[i] / weights.back()) - dealt;
    dealt += counts[ranks[i]];
  }
}

bool keeps_a_gpu_at_work(const DecidedProblem& candidate) {
  return std::ranges::any_of(candidate.decision.chosen.nodes, [&](const PlannedNode& node) {
    return candidate.problem.cluster_profile.nodes[node.rank].is_gpu() &&
           !node.share.layers.empty();
  });
}

void add_if_it_fits(Problem problem, std::vector<DecidedProblem>& ways) {
  Decision decision = decide(problem);
  DecidedProblem candidate{std::move(problem), std::move(decision)};
  if (candidate.decision.chosen.fits() && keeps_a_gpu_at_work(candidate))
    ways.push_back(std::move(candidate));
}

// The embedding and the output may be worth less on a GPU than the layers that would fit instead.
void add_layer_splits(Problem problem, std::vector<DecidedProblem>& ways) {
  problem.split = Split::layers;
  std::vector<NodeFacts>& nodes = problem.cluster_profile.nodes;
  for (const auto is_first : {is_roots_gpu, is_roots_cpu}) {
    const auto first = std::ranges::find_if(nodes, is_first);
    if (first == nodes.end()) continue;
    put_first(first - nodes.begin(), problem.cluster_profile);
    problem.gpu_layers = most_gpu_layers(problem, problem.config().layers.size());
    if (problem.gpu_layers) add_if_it_fits(problem, ways);
  }
}

}  // namespace

Problem narrowed(const Problem& problem, const std::function<bool(const NodeFacts&)>& wanted) {
  const ClusterProfile& all = problem.cluster_profile;
  std::vector<size_t> ranks = all_ranks(all.nodes.size());
  if (std::erase_if(ranks, [&](size_t rank) { return !wanted(all.nodes[rank]); }) == 0)
    return problem;
  Problem fewer = problem;
  ClusterProfile& kept = fewer.cluster_profile;
  kept = {.all_at_once_seconds = all.all_at_once_seconds, .of_devices = all.of_devices};
  for (const size_t rank : ranks) {
    kept.nodes.emplace_back(all.nodes[rank]).speed = speed_among(all, ranks, rank);
    std::vector<Link>& links = kept.links.emplace_back();
    for (const size_t other : ranks) links.push_back(all.links[rank][other]);
  }
  return fewer;
}

void put_first(size_t rank, ClusterProfile& cluster_profile) {
  if (rank == 0) return;
  std::swap(cluster_profile.nodes[0], cluster_profile.nodes[rank]);
  std::swap(cluster_profile.links[0], cluster_profile.links[rank]);
  for (std::vector<Link>& row : cluster_profile.links) std::swap(row[0], row[rank]);
  cluster_profile.root_alone.reset();
}

void put_roots_gpu_first(ClusterProfile& cluster_profile) {
  std::vector<NodeFacts>& nodes = cluster_profile.nodes;
  const auto gpu = std::ranges::find_if(nodes, is_roots_gpu);
  if (gpu != nodes.end()) put_first(gpu - nodes.begin(), cluster_profile);
}

Plan with_gpu_layers(const Problem& problem, uint64_t layers) {
  const uint64_t all = problem.config().layers.size();
  std::vector<double> counts(problem.cluster_profile.nodes.size());
  divide_layers(problem, true, layers, counts);
  divide_layers(problem, false, all - layers, counts);
  std::vector<size_t> members;
  std::vector<double> proportions;
  for (size_t rank = 0; rank < counts.size(); ++rank) {
    if (rank != 0 && counts[rank] == 0) continue;
    members.push_back(rank);
    proportions.push_back(counts[rank] / static_cast<double>(all));
  }
  return assess(problem, members, Split::layers, std::move(proportions));
}

std::optional<uint64_t> most_gpu_layers(const Problem& problem, uint64_t most) {
  for (uint64_t layers = most + 1; layers-- > 0;) {
    if (with_gpu_layers(problem, layers).fits()) return layers;
  }
  return std::nullopt;
}

bool fits_on_gpus(const Problem& problem) {
  Problem on_gpus = narrowed(problem, &NodeFacts::is_gpu);
  on_gpus.use_every_node = false;
  return any_packing(on_gpus).has_value();
}

std::vector<DecidedProblem> ways_to_offload(const Problem& problem) {
  std::vector<DecidedProblem> ways;
  add_layer_splits(problem, ways);
  if (problem.settings.cpu_moe || !problem.config().has_experts()) return ways;
  Problem experts_on_cpu = problem;
  experts_on_cpu.settings.cpu_moe = true;
  const bool root_has_gpu = problem.cluster_profile.root_has_gpu();
  const size_t before = ways.size();
  add_if_it_fits(
      narrowed(experts_on_cpu,
               [&](const NodeFacts& node) { return !root_has_gpu || !is_roots_cpu(node); }),
      ways);
  if (ways.size() == before) add_layer_splits(experts_on_cpu, ways);
  return ways;
}

Finding offload_note(const DecidedProblem& chosen) {
  const Plan& plan = chosen.decision.chosen;
  const std::vector<NodeFacts>& nodes = chosen.problem.cluster_profile.nodes;
  std::vector<std::string> gpus;
  for (const NodeFacts& node : nodes) {
    if (node.is_gpu()) gpus.push_back(node.name);
  }
  const uint64_t layers = chosen.problem.config().layers.size();
  uint64_t on_cpus = 0;
  for (const PlannedNode& node : plan.nodes) {
    if (plan.split == Split::layers && !nodes[node.rank].is_gpu())
      on_cpus += node.share.layers.size();
  }
  std::vector<std::string> parts;
  if (on_cpus != 0) parts.push_back(fmt::format("{} of its {} layers", on_cpus, layers));
  if (plan.cpu_moe) parts.emplace_back("the routed experts (--cpu-moe)");
  if (parts.empty()) parts.emplace_back(plan.split == Split::rows ? "some rows" : "the output");
  return note(Code::insufficient_memory,
              fmt::format("the model does not fit on {}, so the CPU runs {}{}",
                          comma_list(gpus, std::identity()), parts.front(),
                          parts.size() > 1 ? " and " + parts.back() : ""),
              {{"cpu_moe", plan.cpu_moe},
               {"cpu_layers", on_cpus},
               {"layers", layers},
               {"predicted_tokens_per_s", 1 / plan.token_seconds()}},
              "nothing to do; a lower --ctx or --batch leaves the GPU more room, and -ngl all "
              "refuses instead");
}

}  // namespace plumb

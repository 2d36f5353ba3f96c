#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/limits.h"
#include "base/strings.h"
#include "cluster/planner/advice.h"
#include "cluster/planner/offload.h"
#include "cluster/planner/packing.h"

namespace plumb {
namespace {

bool would_fit(const Problem& problem) {
  if (problem.gpu_layers) return with_gpu_layers(problem, *problem.gpu_layers).fits();
  return problem.proportions.empty() ? any_packing(problem).has_value()
                                     : decide(problem).chosen.fits();
}

// The largest value from `least` up to the present one with which the job fits.
std::optional<uint64_t> largest_fitting(Problem problem, uint64_t PassSettings::* setting,
                                        uint64_t least) {
  const uint64_t batch = problem.settings.batch;
  const auto fits_with = [&](uint64_t value) {
    problem.settings.batch = batch;
    problem.settings.*setting = value;
    problem.settings.batch = std::min(problem.settings.batch, problem.settings.context);
    if (setting == &PassSettings::snapshots) problem.settings.kept_windows = value;
    return would_fit(problem);
  };
  uint64_t too_large = problem.settings.*setting;
  if (least >= too_large || !fits_with(least)) return std::nullopt;
  while (too_large - least > 1) {
    const uint64_t middle = least + (too_large - least) / 2;
    (fits_with(middle) ? least : too_large) = middle;
  }
  // Rounded down, which leaves a margin for the next start.
  return least > 64 ? least - least % 32 : least;
}

std::optional<CacheType> smaller_cache(Problem problem) {
  while (problem.settings.cache_type != CacheType::q8_0) {
    const bool from_f32 = problem.settings.cache_type == CacheType::f32;
    problem.settings.cache_type = from_f32 ? CacheType::f16 : CacheType::q8_0;
    if (would_fit(problem)) return problem.settings.cache_type;
  }
  return std::nullopt;
}

const TensorType* smaller_type(Problem problem) {
  const Model& model = problem.profile.model();
  for (const TypeId id : {TypeId::f16, TypeId::q8_0, TypeId::q4_0}) {
    problem.profile = ModelProfile(model, &tensor_type(id));
    if (would_fit(problem)) return &tensor_type(id);
  }
  return nullptr;
}

// How many nodes would fit the job, if the added ones are like the last.
std::optional<size_t> more_nodes(Problem problem) {
  if (problem.gpu_layers) return std::nullopt;
  ClusterProfile& cluster_profile = problem.cluster_profile;
  problem.proportions.clear();
  NodeFacts another = cluster_profile.nodes.back();
  const MemoryNeed whole = assess(problem, {0}, Split::rows, {1}).nodes[0].need;
  const uint64_t room = another.budget().value_or(UINT64_MAX);
  const uint64_t resident = another.gpu.empty() ? another.resident_bytes : 0;
  if (whole.total() / limits::nodes > room || resident > room) return std::nullopt;
  while (cluster_profile.nodes.size() < limits::nodes) {
    another.host = std::to_string(cluster_profile.nodes.size());
    cluster_profile.nodes.push_back(another);
    cluster_profile.links.assign(cluster_profile.nodes.size(),
                                 std::vector<Link>(cluster_profile.nodes.size(), {0, 1}));
    // Larger clusters are tried in larger steps.
    const size_t count = cluster_profile.nodes.size();
    if (count % std::max<size_t>(1, std::bit_floor(count) / 8) == 0 && would_fit(problem))
      return count;
  }
  return std::nullopt;
}

struct Remedies {
  void add(std::string name, Json value, const std::string& advice) {
    facts.emplace_back(std::move(name), std::move(value));
    text += (text.empty() ? "any one of these would fit: " : "; ") + advice;
  }

  Json::Object facts;
  std::string text;
};

Remedies remedies_for(const Problem& problem) {
  Remedies remedies;
  if (Problem free = problem; std::exchange(free.split, std::nullopt) && would_fit(free)) {
    remedies.add("split", "auto", "--split auto");
  }
  if (Problem free = problem; std::exchange(free.replication, std::nullopt) && would_fit(free)) {
    remedies.add("replicate", "auto", "--replicate auto");
  }
  if (Problem free = problem; !std::exchange(free.proportions, {}).empty() && would_fit(free)) {
    remedies.add("tensor_split", Json(), "no --tensor-split");
  }
  if (Problem other = problem; other.config().has_experts() && other.cluster_profile.has_gpu()) {
    const bool cpu_moe = other.settings.cpu_moe = !problem.settings.cpu_moe;
    if (would_fit(other)) remedies.add("cpu_moe", cpu_moe, cpu_moe ? "--cpu-moe" : "no --cpu-moe");
  }
  if (const auto layers = problem.gpu_layers
                              ? most_gpu_layers(problem, problem.config().layers.size())
                              : std::nullopt) {
    remedies.add("gpu_layers", *layers + 1, fmt::format("-ngl {}", *layers + 1));
  }
  const uint64_t shortest = std::max<uint64_t>(problem.job.required, 16);
  if (auto context = largest_fitting(problem, &PassSettings::context, shortest)) {
    context = std::max(*context, shortest);
    remedies.add("context", *context, fmt::format("--ctx {}", *context));
  }
  if (const auto batch = largest_fitting(problem, &PassSettings::batch, 1)) {
    remedies.add("batch", *batch, fmt::format("--batch {}", *batch));
  }
  if (const auto snapshots = largest_fitting(problem, &PassSettings::snapshots, 1)) {
    remedies.add("snapshots", *snapshots, fmt::format("--snapshots {}", *snapshots));
  }
  if (const auto cache = smaller_cache(problem)) {
    const std::string_view name = cache_type_name(*cache);
    remedies.add("cache_type", name, fmt::format("--cache-type {}", name));
  }
  if (const TensorType* type = smaller_type(problem)) {
    const std::string name = lower_case(type->name);
    remedies.add("tensor_type", name, fmt::format("a copy from plumb convert --type {}", name));
  }
  if (const auto nodes = more_nodes(problem)) {
    remedies.add("nodes", *nodes,
                 fmt::format("{} such {}", *nodes,
                             problem.cluster_profile.of_devices ? "devices" : "machines"));
  }
  if (remedies.text.empty()) remedies.text = "use a smaller model, or machines with more memory";
  return remedies;
}

Finding refusal_of_experts(const Problem& problem, const PlannedNode& node) {
  const std::string& name = problem.cluster_profile.nodes[node.rank].name;
  const uint64_t budget = node.expert_budget.value_or(0);
  Remedies remedies = remedies_for(problem);
  return failure(
      Code::insufficient_memory,
      fmt::format("the routed experts of {} need {} of the host's memory, and {} is available",
                  name, format_byte_size(node.need.expert_bytes), format_byte_size(budget)),
      {{"needed_bytes", node.need.expert_bytes},
       {"budget_bytes", budget},
       {"device", "cpu"},
       {"node", name},
       {"would_fit", std::move(remedies.facts)}},
      std::move(remedies.text));
}

}  // namespace

Finding refusal_for(const Problem& problem, const Plan& nearest) {
  const PlannedNode worst = std::ranges::max(nearest.nodes, {}, &PlannedNode::shortfall);
  if (worst.expert_shortfall() > worst.device_shortfall())
    return refusal_of_experts(problem, worst);
  const std::string& name = problem.cluster_profile.nodes[worst.rank].name;
  const uint64_t budget = worst.budget.value_or(0);
  Evidence evidence = {{"needed_bytes", worst.need.total()},
                       {"budget_bytes", budget},
                       {"weight_bytes", worst.need.weight_bytes},
                       {"cache_bytes", worst.need.cache_bytes},
                       {"working_bytes", worst.need.working_bytes + worst.need.resident_bytes}};
  std::string subject = "the model";
  if (problem.cluster_profile.of_devices) {
    subject += " on " + name;
    evidence.emplace_back("device", name);
  }
  if (problem.cluster_profile.nodes.size() > 1) {
    subject = fmt::format("at best, with the {} split on {} {}, {}", split_name(nearest.split),
                          nearest.nodes.size(),
                          problem.cluster_profile.of_devices ? "devices" : "nodes", name);
    if (nearest.nodes.size() == 1)
      subject = "at best, on its own, " + (name == "root" ? "the root" : name);
    Json::Array nodes;
    for (const PlannedNode& node : nearest.nodes) {
      nodes.emplace_back(Json::Object{{"name", problem.cluster_profile.nodes[node.rank].name},
                                      {"needed_bytes", node.need.total()},
                                      {"budget_bytes", node.budget ? Json(*node.budget) : Json()}});
    }
    evidence.insert(evidence.end(), {{"node", name}, {"nodes", std::move(nodes)}});
  }
  Remedies remedies = remedies_for(problem);
  evidence.emplace_back("would_fit", std::move(remedies.facts));
  return failure(Code::insufficient_memory,
                 fmt::format("{} needs {}, and {} is available", subject,
                             format_byte_size(worst.need.total()), format_byte_size(budget)),
                 std::move(evidence), std::move(remedies.text));
}

}  // namespace plumb

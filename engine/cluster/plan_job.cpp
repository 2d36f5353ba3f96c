#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "cluster/last_plan.h"
#include "cluster/local_placement.h"
#include "cluster/planner/advice.h"
#include "cluster/profile_backends.h"
#include "cluster/profiling.h"
#include "cluster/start.h"
#include "runtime/devices/self_test.h"

namespace plumb {
namespace {

Prediction prediction_of(const Plan& plan, const ClusterProfile& cluster_profile) {
  Prediction prediction{plan.eval_seconds, plan.latency_seconds + plan.transfer_seconds,
                        plan.prompt_token_seconds, plan.exchanges};
  if (plan.exchanges == 0) return prediction;
  const auto [a, b] = plan.slowest_link;
  prediction.slowest_link = {cluster_profile.nodes[a].name, cluster_profile.nodes[b].name};
  prediction.exchange_seconds = cluster_profile.link(plan.slowest_link).seconds;
  prediction.link_bytes_per_second = cluster_profile.link(plan.narrowest_link).bytes_per_second;
  return prediction;
}

void place(const Plan& plan, const ClusterProfile& cluster_profile, Placement& placement) {
  for (const PlannedNode& node : plan.nodes) {
    const NodeFacts& facts = cluster_profile.node(node.rank, plan.nodes.size());
    PlacedNode placed{facts.name, facts.threads, node.need.total(), facts.cpu, facts.cores};
    for (const PlannedNode& other : plan.nodes) {
      const NodeFacts& theirs = cluster_profile.node(other.rank, plan.nodes.size());
      if (theirs.shares_cores_with(facts)) placed.threads_on_cores += theirs.threads;
    }
    placed.probed_bytes_per_second = facts.speed.bytes_per_second;
    placed.device = facts.device;
    placement.any_gpu |= !facts.gpu.empty();
    placement.nodes.push_back(std::move(placed));
    placement.one_host &= facts.host == cluster_profile.nodes.front().host;
  }
  placement.prediction = prediction_of(plan, cluster_profile);
  if (plan.nodes.size() == 1) return;
  placement.threads = cluster_profile.nodes.front().threads;
  placement.split = plan.split;
  placement.shares = plan.proportions;
}

// The planner treated this process's devices as nodes; merge them back into one.
void fold_into_one_node(const Plan& plan, const std::vector<Backend>& backends,
                        Placement& placement) {
  PlacedNode root = placement.nodes.front();
  root.name = "root";
  root.memory_bytes = root.threads_on_cores = 0;
  for (size_t i = 0; i < plan.nodes.size(); ++i) {
    const Backend& backend = placement.backends.emplace_back(backends[plan.nodes[i].rank]);
    root.memory_bytes += placement.nodes[i].memory_bytes;
    if (!backend.gpu) root.threads_on_cores += placement.nodes[i].threads;
  }
  placement.nodes = {root};
}

Status take_proportions(const std::vector<double>& given, Problem& problem) {
  if (given.empty()) return {};
  const double sum = std::accumulate(given.begin(), given.end(), 0.0);
  if (given.size() != problem.cluster_profile.nodes.size() || !(sum > 1e-9)) {
    return failure(Code::bad_usage,
                   "--tensor-split takes a share for each device or node, and not all of them 0",
                   {{"shares", given.size()}, {"needed", problem.cluster_profile.nodes.size()}});
  }
  problem.proportions = given;
  for (double& part : problem.proportions) part /= sum;
  return {};
}

// With threads to spare once the other nodes of its host are idle, the root is measured again.
Status measure_root_alone(const PlacementRequest& request, uint64_t threads, const Backend& backend,
                          Problem& problem) {
  NodeFacts root = problem.cluster_profile.nodes.front();
  if (root.threads == threads || backend.gpu) return {};
  root.threads = threads;
  root.speed = root.speed_alone = TRY(measure_alone(problem, root, request.isa, backend));
  problem.cluster_profile.root_alone = std::move(root);
  return {};
}

// An explicit --split uses every backend, so with --devices auto keep only the best kind.
void keep_best_kind(std::vector<Backend>& backends) {
  const auto kind_of = [](const Backend& backend) {
    return backend.gpu ? std::optional(backend.gpu->info().kind) : std::nullopt;
  };
  std::erase_if(backends, [&, best = kind_of(backends.front())](const Backend& backend) {
    return kind_of(backend) != best;
  });
}

// If the first device has no room even for an empty share, another has to be the first.
Decision decide_with_any_first(std::vector<Backend>& backends, Problem& problem) {
  Decision decision = decide(problem, recall_plan(problem));
  const bool is_free =
      problem.cluster_profile.of_devices && !problem.split && problem.proportions.empty();
  for (size_t i = 1; is_free && !decision.chosen.fits() && i < backends.size(); ++i) {
    Problem other = problem;
    std::vector<Backend> reordered = backends;
    put_first(i, reordered, other.cluster_profile);
    Decision second = decide(other);
    if (!second.chosen.fits()) continue;
    problem = std::move(other);
    backends = std::move(reordered);
    return second;
  }
  return decision;
}

Status check_gpu_limits(const Plan& plan, const Problem& problem, const Placement& placement) {
  const PassSettings& settings = problem.settings;
  const ModelNeeds& needs = problem.profile.needs();
  const auto* delta = problem.config().first<DeltaNetConfig>();
  const uint64_t widest =
      std::max({needs.widest_input.values(), needs.experts.used * problem.config().d_model,
                delta != nullptr ? 2 * (delta->key_width() + delta->value_heads) : 0});
  for (size_t i = 0; i < placement.backends.size(); ++i) {
    const std::shared_ptr<vulkan::Gpu>& gpu = placement.backends[i].gpu;
    if (!gpu) continue;
    for (const ModelProfile::Caches& caches : problem.profile.caches(plan.nodes[i].share, settings))
      TRY(gpu->check_cache(caches.shape));
    TRY(gpu->check_buffer(settings.batch * widest * sizeof(float)));
    if (delta == nullptr) continue;
    const RowSplit state = delta->by_key_heads(delta->value_heads * delta->floats_per_state());
    const Status fits =
        gpu->check_buffer(StateCapacity(needs, settings).all_states() *
                          plan.nodes[i].share.rows_of(state).size() * sizeof(float));
    if (fits.ok()) continue;
    Finding too_many = fits.finding();
    too_many.fix = "keep fewer recurrent states: lower --snapshots or --parallel";
    return too_many;
  }
  return {};
}

}  // namespace

Result<Planning> plan_job(const Model& model, const PlacementRequest& request, JobSize job,
                          Findings& warnings) {
  Placement placement = TRY(settle_placement(model.config, request, job, warnings));
  Problem problem{ModelProfile(model), placement.settings(),  job, {},
                  request.split,       request.use_every_node};
  if (request.devices.is_auto() && !request.tensor_split.empty() && !has_workers(request)) {
    return failure(Code::bad_usage, "--tensor-split needs the devices by name, not auto");
  }
  std::vector<Backend> backends(1);
  if (has_workers(request)) {
    backends[0] = TRY(open_node_backend(request.devices, warnings));
  } else {
    backends = TRY(open_backends(request.devices, warnings));
  }
  TRY(test_backends(backends, request.devices, model, problem.settings, warnings));
  if (backends.empty()) backends.resize(1);
  if (request.devices.is_auto() && request.split) keep_best_kind(backends);

  std::unique_ptr<Mesh> mesh;
  if (has_workers(request)) {
    mesh = TRY(meet_workers(*request.cluster, request, backends[0], problem.cluster_profile));
    placement.network = request.cluster->transport->name();
    TRY(measure_nodes(*mesh, problem, request.isa, backends[0]));
  } else if (backends.size() > 1 || backends[0].gpu) {
    problem.use_every_node &= !request.devices.is_auto();
    TRY(profile_backends(backends, request, problem));
  } else {
    problem.cluster_profile.nodes = {this_node(request.memory_limit, request.resident_bytes)};
  }
  TRY(measure_root_alone(request, placement.threads, backends[0], problem));
  TRY(take_proportions(request.tensor_split, problem));

  Decision decision = decide_with_any_first(backends, problem);
  if (decision.chosen.fits()) {
    std::ranges::move(plan_warnings(problem, decision), std::back_inserter(warnings));
  }
  place(decision.chosen, problem.cluster_profile, placement);
  if (problem.cluster_profile.of_devices) {
    fold_into_one_node(decision.chosen, backends, placement);
  } else if (backends[0].gpu) {
    placement.backends = {backends[0]};
  }
  if (decision.chosen.fits()) TRY(check_gpu_limits(decision.chosen, problem, placement));
  return Planning{std::move(problem), std::move(decision), std::move(placement), std::move(mesh)};
}

Result<Placement> plan_placement(const Model& model, const PlacementRequest& request, JobSize job,
                                 Findings& warnings) {
  if (!needs_planning(request)) return choose_placement(model, request, job, warnings);
  const Planning planning = TRY(plan_job(model, request, job, warnings));
  const Plan& plan = planning.decision.chosen;
  if (!plan.fits()) return refusal_for(planning.problem, plan);
  return planning.placement;
}

}  // namespace plumb

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "cluster/last_plan.h"
#include "cluster/local_placement.h"
#include "cluster/planner/advice.h"
#include "cluster/start.h"
#include "cluster/survey_sites.h"
#include "cluster/surveying.h"
#include "runtime/devices/proof.h"

namespace plumb {
namespace {

Prediction prediction_of(const Plan& plan, const Survey& survey) {
  Prediction prediction{plan.eval_seconds, plan.latency_seconds + plan.transfer_seconds,
                        plan.prompt_token_seconds, plan.exchanges};
  if (plan.exchanges == 0) return prediction;
  const auto [a, b] = plan.slowest_link;
  prediction.slowest_link = {survey.nodes[a].name, survey.nodes[b].name};
  prediction.exchange_seconds = survey.link(plan.slowest_link).seconds;
  prediction.link_bytes_per_second = survey.link(plan.narrowest_link).bytes_per_second;
  return prediction;
}

void place(const Plan& plan, const Survey& survey, Placement& placement) {
  for (const PlannedNode& node : plan.nodes) {
    const NodeFacts& facts = survey.node(node.rank, plan.nodes.size());
    PlacedNode placed{facts.name, facts.threads, node.need.total(), facts.cpu, facts.cores};
    for (const PlannedNode& other : plan.nodes) {
      const NodeFacts& theirs = survey.node(other.rank, plan.nodes.size());
      if (theirs.shares_cores_with(facts)) placed.threads_on_cores += theirs.threads;
    }
    placed.probed_bytes_per_second = facts.speed.bytes_per_second;
    placed.device = facts.device;
    placement.any_gpu |= !facts.gpu.empty();
    placement.nodes.push_back(std::move(placed));
    placement.one_host &= facts.host == survey.nodes.front().host;
  }
  placement.prediction = prediction_of(plan, survey);
  if (plan.nodes.size() == 1) return;
  placement.threads = survey.nodes.front().threads;
  placement.split = plan.split;
  placement.shares = plan.proportions;
}

// The planner's nodes were the devices of this one.
void fold_into_one_node(const Plan& plan, const std::vector<Site>& sites, Placement& placement) {
  PlacedNode root = placement.nodes.front();
  root.name = "root";
  root.memory_bytes = root.threads_on_cores = 0;
  for (size_t i = 0; i < plan.nodes.size(); ++i) {
    const Site& site = placement.sites.emplace_back(sites[plan.nodes[i].rank]);
    root.memory_bytes += placement.nodes[i].memory_bytes;
    if (!site.gpu) root.threads_on_cores += placement.nodes[i].threads;
  }
  placement.nodes = {root};
}

Status take_proportions(const std::vector<double>& given, Problem& problem) {
  if (given.empty()) return {};
  const double sum = std::accumulate(given.begin(), given.end(), 0.0);
  if (given.size() != problem.survey.nodes.size() || !(sum > 1e-9)) {
    return failure(Code::bad_usage,
                   "--tensor-split takes a share for each device or node, and not all of them 0",
                   {{"shares", given.size()}, {"needed", problem.survey.nodes.size()}});
  }
  problem.proportions = given;
  for (double& part : problem.proportions) part /= sum;
  return {};
}

// Every shard of the rows split picks the experts itself, and all have to pick the same.
Status mind_unlike_devices(Problem& problem) {
  const std::vector<NodeFacts>& nodes = problem.survey.nodes;
  const auto has_gpu = [](const NodeFacts& node) { return !node.gpu.empty(); };
  problem.settings.any_gpu = std::ranges::any_of(nodes, has_gpu);
  problem.rows_are_unsafe = problem.config().experts.count != 0 && problem.has_unlike_devices();
  if (!problem.rows_are_unsafe || problem.split != Split::rows) return {};
  return failure(
      Code::unsupported_feature,
      "unlike devices cannot share experts by rows: on a near tie they could pick others", {},
      "use --split layers");
}

// With threads to spare once the other nodes of its host are idle, the root is measured again.
Status measure_root_alone(const PlacementRequest& request, uint64_t threads, const Site& site,
                          Problem& problem) {
  NodeFacts root = problem.survey.nodes.front();
  if (root.threads == threads || site.gpu) return {};
  root.threads = threads;
  root.speed = root.speed_alone = TRY(measure_alone(problem, root, request.isa, site));
  problem.survey.root_alone = std::move(root);
  return {};
}

// A given split uses every site, and `auto` should not force the slow kinds on it.
void keep_best_kind(std::vector<Site>& sites) {
  const auto kind_of = [](const Site& site) {
    return site.gpu ? std::optional(site.gpu->info().kind) : std::nullopt;
  };
  std::erase_if(sites, [&, best = kind_of(sites.front())](const Site& site) {
    return kind_of(site) != best;
  });
}

// If the first device has no room even for an empty share, another has to be the first.
Decision decide_with_any_first(std::vector<Site>& sites, Problem& problem) {
  Decision decision = decide(problem, recall_plan(problem));
  const bool is_free = problem.survey.of_devices && !problem.split && problem.proportions.empty();
  for (size_t i = 1; is_free && !decision.chosen.fits() && i < sites.size(); ++i) {
    Problem other = problem;
    std::vector<Site> reordered = sites;
    put_first(i, reordered, other.survey);
    Decision second = decide(other);
    if (!second.chosen.fits()) continue;
    problem = std::move(other);
    sites = std::move(reordered);
    return second;
  }
  return decision;
}

Status check_gpu_limits(const Plan& plan, const ModelConfig& config, const Placement& placement) {
  const PassSettings settings = placement.settings();
  const uint64_t widest =
      std::max({config.ffn_rows(config.d_ffn), config.d_model, config.query_width()});
  for (size_t i = 0; i < placement.sites.size(); ++i) {
    const std::shared_ptr<vulkan::Gpu>& gpu = placement.sites[i].gpu;
    if (!gpu) continue;
    TRY(gpu->check_cache(
        {plan.nodes[i].share.kv_heads, config.head_size, settings.context, settings.cache_type}));
    TRY(gpu->check_buffer(settings.batch * widest * sizeof(float)));
  }
  return {};
}

}  // namespace

Result<Planning> plan_job(const Model& model, const PlacementRequest& request, JobSize job,
                          Findings& warnings) {
  Placement placement = TRY(settle_placement(model.config, request, job, warnings));
  Problem problem{Profile(model), placement.settings(),  job, {},
                  request.split,  request.use_every_node};
  if (request.devices.is_auto() && !request.tensor_split.empty() && !has_workers(request)) {
    return failure(Code::bad_usage, "--tensor-split needs the devices by name, not auto");
  }
  std::vector<Site> sites(1);
  if (has_workers(request)) {
    sites[0] = TRY(open_node_site(request.devices, warnings));
  } else {
    sites = TRY(open_sites(request.devices, warnings));
  }
  TRY(prove_sites(sites, request.devices, model, problem.settings, warnings));
  if (sites.empty()) sites.resize(1);
  if (request.devices.is_auto() && request.split) keep_best_kind(sites);

  std::unique_ptr<Mesh> mesh;
  if (has_workers(request)) {
    mesh = TRY(meet_workers(*request.cluster, request, sites[0], problem.survey));
    placement.network = request.cluster->transport->name();
    TRY(measure_nodes(*mesh, problem, request.isa, sites[0]));
  } else if (sites.size() > 1 || sites[0].gpu) {
    problem.use_every_node &= !request.devices.is_auto();
    TRY(survey_sites(sites, request, problem));
  } else {
    problem.survey.nodes = {this_node(request.memory_limit, request.resident_bytes)};
  }
  TRY(measure_root_alone(request, placement.threads, sites[0], problem));
  TRY(take_proportions(request.tensor_split, problem));
  TRY(mind_unlike_devices(problem));

  Decision decision = decide_with_any_first(sites, problem);
  if (decision.chosen.fits()) {
    std::ranges::move(remarks_on(problem, decision), std::back_inserter(warnings));
  }
  place(decision.chosen, problem.survey, placement);
  if (problem.survey.of_devices) {
    fold_into_one_node(decision.chosen, sites, placement);
  } else if (sites[0].gpu) {
    placement.sites = {sites[0]};
  }
  if (decision.chosen.fits()) TRY(check_gpu_limits(decision.chosen, model.config, placement));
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

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "cluster/last_plan.h"
#include "cluster/layer_placement.h"
#include "cluster/local_placement.h"
#include "cluster/planner/advice.h"
#include "cluster/planner/packing.h"
#include "cluster/planner/selection.h"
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

// The planner treats devices as nodes; those of one process become one again.
void place(const Plan& plan, const ClusterProfile& cluster_profile, const Mesh* mesh,
           std::span<const Backend> backends, Placement& placement) {
  const auto facts_for = [&](const PlannedNode& node) -> const NodeFacts& {
    return cluster_profile.node(node.rank, plan.nodes.size());
  };
  std::optional<size_t> process;
  for (const PlannedNode& node : plan.nodes) {
    const NodeFacts& facts = facts_for(node);
    if (std::exchange(process, facts.process) == facts.process) {
      placement.nodes.back().device += "," + facts.device;
    } else {
      PlacedNode& placed = placement.nodes.emplace_back(
          PlacedNode{mesh != nullptr ? mesh->name(facts.process) : "root", facts.threads, 0,
                     facts.cpu, facts.cores});
      placed.device = facts.device;
      for (const PlannedNode& other : plan.nodes) {
        const NodeFacts& theirs = facts_for(other);
        if (theirs.shares_cores_with(facts) && !theirs.is_gpu())
          placed.threads_on_cores += theirs.threads;
      }
    }
    placement.nodes.back().memory_bytes += node.need.total() + node.need.expert_bytes;
    placement.nodes.back().probed_bytes_per_second += facts.speed.bytes_per_second;
    if (facts.process == 0) placement.backends.push_back(backends[facts.index]);
    placement.any_gpu |= facts.is_gpu();
    placement.one_host &= facts.host == cluster_profile.nodes.front().host;
  }
  placement.cpu_moe = plan.cpu_moe;
  placement.prediction = prediction_of(plan, cluster_profile);
  placement.shares = plan.proportions;
  placement.replication = plan.replication;
  if (plan.nodes.size() == 1) return;
  placement.threads = cluster_profile.nodes.front().threads;
  placement.split = plan.split;
}

void put_fastest_first(ClusterProfile& cluster_profile) {
  const auto speed = [](const NodeFacts& node) { return node.speed_alone.bytes_per_second; };
  const std::vector<NodeFacts>& nodes = cluster_profile.nodes;
  const size_t best = std::ranges::max_element(nodes, {}, speed) - nodes.begin();
  if (speed(nodes[best]) >= 1.2 * speed(nodes[0]))  // Less may be luck.
    put_first(best, cluster_profile);
}

// If the first device has no room even for an empty share, another of the root's has to be the
// first.
DecidedProblem decide_with_any_first(const Problem& problem) {
  Decision decision = decide(problem, recall_plan(problem));
  const std::vector<NodeFacts>& nodes = problem.cluster_profile.nodes;
  const bool is_free = !problem.split && problem.proportions.empty();
  for (size_t i = 1;
       is_free && !decision.chosen.fits() && i < nodes.size() && nodes[i].process == 0; ++i) {
    Problem other = problem;
    put_first(i, other.cluster_profile);
    Decision second = decide(other);
    if (second.chosen.fits()) return {std::move(other), std::move(second)};
  }
  return {problem, std::move(decision)};
}

// Default slots and snapshots give way if that keeps the whole model on the GPUs.
bool fits_with_fewer_states(Problem problem, const PlacementRequest& request) {
  PassSettings& settings = problem.settings;
  bool fewer = request.may_have_fewer_sequences && std::exchange(settings.sequences, 1) > 1;
  if (settings.sequences == 1 && !request.snapshots && settings.snapshots > 1) {
    settings.snapshots = settings.kept_windows = 1;
    fewer = true;
  }
  return fewer && any_packing(problem);
}

bool mixes_gpus_and_cpus(const DecidedProblem& candidate) {
  const Plan& plan = candidate.decision.chosen;
  const auto gpus = std::ranges::count_if(plan.nodes, [&](const PlannedNode& node) {
    return candidate.problem.cluster_profile.nodes[node.rank].is_gpu();
  });
  return gpus != 0 && (plan.cpu_moe || gpus != std::ssize(plan.nodes));
}

Status check_gpu_limits(const Plan& plan, const Problem& problem, const Placement& placement) {
  const PassSettings& settings = problem.settings;
  const ModelNeeds& needs = problem.profile.needs();
  uint64_t widest =
      std::max({needs.widest_input.values(), problem.config().layer_input_width(),
                settings.cpu_moe ? 0 : needs.experts.used * problem.config().d_model});
  if (const auto* delta = problem.config().first<DeltaNetConfig>())
    widest = std::max(widest, 2 * (delta->key_width() + delta->value_heads));
  for (const auto& [shape, count] : needs.scratch) widest = std::max(widest, shape.values());
  for (size_t i = 0; i < placement.backends.size(); ++i) {
    const std::shared_ptr<vulkan::Gpu>& gpu = placement.backends[i].gpu;
    if (!gpu) continue;
    for (const ModelProfile::Caches& caches :
         problem.profile.caches(plan.nodes[i].share, settings)) {
      TRY(gpu->check_cache(caches.shape));
      if (caches.index)
        TRY(gpu->check_buffer(caches.index->rows() * caches.index->size * sizeof(float)));
    }
    TRY(gpu->check_buffer(settings.batch * widest * sizeof(float)));
    const Status fits = gpu->check_buffer(
        StateCapacity(needs, settings).all_states() *
        plan.nodes[i].share.of_mixer().rows_of(needs.largest_state).size() * sizeof(float));
    if (fits.ok()) continue;
    Finding too_many = fits.finding();
    too_many.fix = "keep fewer recurrent states: lower --snapshots or --parallel";
    return too_many;
  }
  return {};
}

class JobPlanner {
 public:
  JobPlanner(const Model& model, const PlacementRequest& request, JobSize job, Placement placement,
             Findings& warnings)
      : request_(request),
        warnings_(warnings),
        placement_(std::move(placement)),
        all_{ModelProfile(model), placement_.settings(), job, {},
             request.split,       request.use_every_node} {
    all_.settings.cpu_moe = request.cpu_moe && model.config.has_experts();
    all_.replication = request.replication;
  }

  Result<Planning> plan() {
    TRY(open_devices());
    TRY(find_nodes());
    DeviceTimer timer(backends_, request_.isa);
    Problem problem = TRY(as_requested(all_, request_));
    TRY(measure_for_choice(timer, problem));
    DecidedProblem best = decide_with_any_first(problem);
    TRY(consider_offloading(timer, best));

    const Plan& plan = best.decision.chosen;
    place(plan, best.problem.cluster_profile, mesh_.get(), backends_, placement_);
    if (plan.fits()) {
      std::ranges::move(plan_warnings(best.problem, best.decision), std::back_inserter(warnings_));
      note_workers_left_out(best.problem);
      note_idle_flags(all_.config(), request_, placement_, warnings_);
      TRY(check_gpu_limits(plan, best.problem, placement_));
    }
    return Planning{std::move(best.problem), std::move(best.decision), std::move(placement_),
                    std::move(mesh_),        std::move(passed_over_),  std::move(on_offloading_)};
  }

 private:
  Status open_devices() {
    if (request_.devices.is_auto() && !request_.tensor_split.empty() && !has_workers(request_) &&
        !request_.wants_gpu) {
      return failure(Code::bad_usage, "--tensor-split needs the devices by name, not auto");
    }
    backends_ = TRY(open_backends(request_.devices, warnings_));
    TRY(test_backends(backends_, request_.devices, all_.profile.model(), all_.settings, warnings_));
    if (backends_.empty()) backends_.resize(1);
    has_reserve_ = std::ranges::count(backends_, nullptr, &Backend::gpu) == 0;
    if (has_reserve_) backends_.emplace_back();
    return {};
  }

  std::vector<NodeFacts> own_facts() const {
    std::vector<NodeFacts> nodes =
        facts_of(backends_, request_.devices, request_.memory_limit, request_.resident_bytes);
    nodes.back().reserve = has_reserve_;
    return nodes;
  }

  Status find_nodes() {
    ClusterProfile& cluster_profile = all_.cluster_profile;
    if (has_workers(request_)) {
      const auto describe_root = [&]() -> Result<std::vector<NodeFacts>> {
        std::vector<NodeFacts> nodes = own_facts();
        TRY(measure_host_links(backends_, nodes));
        return nodes;
      };
      mesh_ = TRY(meet_workers(*request_.cluster, request_, describe_root, cluster_profile));
      placement_.network = request_.cluster->transport->name();
      return measure_nodes(*mesh_, all_, request_.isa, backends_);
    }
    if (backends_.size() == 1) {
      cluster_profile.nodes = {this_node(request_.memory_limit, request_.resident_bytes)};
    } else {
      all_.use_every_node &= !request_.devices.is_auto();
      cluster_profile = profile_of_devices(own_facts(), request_.threads);
    }
    return {};
  }

  // The devices of one process are measured only if the planner has a choice to make.
  Status measure_for_choice(DeviceTimer& timer, Problem& problem) const {
    ClusterProfile& cluster_profile = problem.cluster_profile;
    const std::vector<NodeFacts>& nodes = cluster_profile.nodes;
    const bool alike =
        std::ranges::count(nodes, nodes[0].gpu, &NodeFacts::gpu) == std::ssize(nodes);
    const bool is_settled = nodes.size() == 1 || problem.gpu_layers ||
                            (problem.split && (alike || !problem.proportions.empty()));
    if (cluster_profile.of_devices && (!is_settled || request_.wants_prediction)) {
      TRY(timer.measure(problem));
      if (!problem.split && problem.proportions.empty() && !problem.use_every_node)
        put_fastest_first(cluster_profile);
    }
    // With threads to spare once the other nodes of its host are idle, the root is measured again.
    NodeFacts root = nodes.front();
    if (root.threads == placement_.threads || root.is_gpu()) return {};
    root.threads = placement_.threads;
    root.speed = root.speed_alone =
        TRY(measure_alone(problem, root, request_.isa, backends_[root.index]));
    cluster_profile.root_alone = std::move(root);
    return {};
  }

  // If the GPUs are too small, `best` becomes the fastest way that leaves a part to the CPU.
  Status consider_offloading(DeviceTimer& timer, DecidedProblem& best) {
    if (!best.problem.cluster_profile.has_gpu()) return {};
    const bool fits = best.decision.chosen.fits();
    Problem with_cpu = for_offloading(all_);
    if (const auto flag = flag_against_offloading(request_)) {
      if (!fits && !ways_to_offload(with_cpu).empty())
        on_offloading_ =
            fmt::format("; or leave out {}, so that the planner gives the CPU its part", *flag);
      return {};
    }
    if (fits ? fits_on_gpus(with_cpu) : fits_with_fewer_states(best.problem, request_)) return {};
    if (with_cpu.cluster_profile.of_devices) TRY(timer.measure(with_cpu));
    passed_over_ = ways_to_offload(with_cpu);
    for (DecidedProblem& way : passed_over_) {
      const Plan& plan = best.decision.chosen;
      if (!plan.fits() || way.decision.chosen.job_seconds < plan.job_seconds) std::swap(best, way);
    }
    if (!best.decision.chosen.fits()) {
      on_offloading_ = "; giving the CPU a part does not make it fit";
    } else if (mixes_gpus_and_cpus(best)) {
      warnings_.push_back(offload_note(best));
    }
    return {};
  }

  // Users of llama.cpp give -ngl 99 by habit, which leaves a worker without a GPU nothing to do.
  void note_workers_left_out(const Problem& chosen) {
    if (!request_.gpu_layers || !mesh_) return;
    std::vector<std::string> names;
    for (size_t process = 1; process < all_.cluster_profile.processes(); ++process) {
      if (std::ranges::count(chosen.cluster_profile.nodes, process, &NodeFacts::process) == 0)
        names.push_back(mesh_->name(process));
    }
    if (names.empty()) return;
    warnings_.push_back(note(Code::bad_usage,
                             "-ngl leaves no layer for " + comma_list(names, std::identity()),
                             {{"workers", Json::list(names)}},
                             "leave out -ngl, so that the planner considers every node"));
  }

  const PlacementRequest& request_;
  Findings& warnings_;
  Placement placement_;
  Problem all_;  // With every device of every node.
  std::vector<Backend> backends_;
  bool has_reserve_ = false;  // The last backend is a CPU that the user did not name.
  std::unique_ptr<Mesh> mesh_;
  std::vector<DecidedProblem> passed_over_;
  std::string on_offloading_;
};

}  // namespace

Finding Planning::refusal() const {
  Finding finding = refusal_for(problem, decision.chosen);
  finding.fix += on_offloading;
  return finding;
}

Result<Planning> plan_job(const Model& model, const PlacementRequest& request, JobSize job,
                          Findings& warnings) {
  Placement placement = TRY(settle_placement(model.config, request, job, warnings));
  return JobPlanner(model, request, job, std::move(placement), warnings).plan();
}

Result<Placement> plan_placement(const Model& model, const PlacementRequest& request, JobSize job,
                                 Findings& warnings) {
  const auto all_at_once = [&]() -> Result<Placement> {
    if (!needs_planning(request)) return choose_placement(model, request, job, warnings);
    const Planning planning = TRY(plan_job(model, request, job, warnings));
    if (!planning.decision.chosen.fits()) return planning.refusal();
    return planning.placement;
  };
  if (request.layer_by_layer != LayerByLayer::always) {
    const size_t before = warnings.size();
    Result<Placement> placement = all_at_once();
    if (placement.ok() || !calls_for_layer_by_layer(request, placement.finding())) return placement;
    warnings.resize(before);
  }
  return place_layer_by_layer(model, request, job, warnings);
}

}  // namespace plumb

#include "runtime/nodes/start.h"

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/nodes/last_plan.h"
#include "runtime/nodes/node_runner.h"
#include "runtime/nodes/surveying.h"
#include "runtime/planner/advice.h"

namespace plumb {
namespace {

bool has_workers(const PlacementRequest& request) {
  return request.cluster && !request.cluster->workers.empty();
}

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
    placement.nodes.push_back(std::move(placed));
    placement.one_host &= facts.host == survey.nodes.front().host;
  }
  placement.prediction = prediction_of(plan, survey);
  if (plan.nodes.size() == 1) return;
  placement.threads = survey.nodes.front().threads;
  placement.split = plan.split;
  placement.shares = plan.proportions;
}

struct Job {
  Result<LoadedModel> load_once() const {
    Findings warnings;
    const auto tell = [&] {
      for (Finding& finding : std::exchange(warnings, {})) notify(std::move(finding));
    };
    if (!has_workers(request) && !request.wants_prediction) {
      const Result<Placement> placement = choose_placement(model, request, size, warnings);
      tell();
      return placement.ok() ? load_here(model, *placement, progress) : placement.status();
    }
    Planning planning = TRY(plan_job(model, request, size, warnings));
    tell();
    const Plan& plan = planning.decision.chosen;
    if (!plan.fits()) return refusal_for(planning.problem, plan);
    if (plan.nodes.size() == 1) {
      planning.mesh.reset();
      return load_here(model, planning.placement, progress);
    }
    remember_plan(planning.problem, outline_of(plan));
    return load_on_nodes(std::move(planning.mesh), model, plan, planning.placement, request.isa,
                         progress);
  }

  // When a link between workers fails, either end may be at fault. One that accuses twice is.
  std::string culprit_of(const Finding& fault) {
    std::string accuser(fault.evidence["seen_by"].text().value_or("root"));
    if (accuser != "root" && !accusers.insert(accuser).second) return accuser;
    return std::string(fault.evidence["worker"].text().value_or(""));
  }

  // Whether the job goes on, usually without the worker that is to blame.
  bool get_over(const Finding& fault) {
    constexpr Code of_one_worker[] = {Code::worker_lost, Code::worker_unreachable,
                                      Code::worker_busy, Code::version_mismatch, Code::bad_message};
    if (!has_workers(request) || !request.cluster->recover ||
        std::ranges::count(of_one_worker, fault.code) == 0) {
      return false;
    }
    Finding told = fault;
    told.severity = Severity::warning;
    if (fault.evidence["root_paused_seconds"].is_null() || ++pauses > most_pauses) {
      const std::string culprit = culprit_of(fault);
      auto survivors = std::make_shared<Cluster>(*request.cluster);
      const auto is_culprit = [&](const WorkerAddress& worker) { return worker.name == culprit; };
      if (std::erase_if(survivors->workers, is_culprit) == 0) return false;
      request.cluster = std::move(survivors);
      told.message += "; going on without " + culprit;
      told.fix = "see that worker's log and its link; the results are not affected";
    } else {
      told.message += "; joining them again";
      told.fix = "nothing to do; the results are not affected";
    }
    notify(std::move(told));
    return true;
  }

  Result<LoadedModel> load() {
    while (true) {
      Result<LoadedModel> loaded = load_once();
      if (loaded.ok() || !get_over(loaded.finding())) return loaded;
    }
  }

  const Model& model;
  PlacementRequest request;
  JobSize size;
  Notify notify;
  Progress progress;
  std::set<std::string> accusers = {};
  static constexpr int most_pauses = 100;
  int pauses = 0;
};

}  // namespace

Result<Planning> plan_job(const Model& model, const PlacementRequest& request, JobSize job,
                          Findings& warnings) {
  Placement placement = TRY(settle_placement(model.shape, request, job, warnings));
  Problem problem{Profile(model), placement.settings(),  job, {},
                  request.split,  request.use_every_node};
  std::unique_ptr<Mesh> mesh;
  if (has_workers(request)) {
    mesh = TRY(meet_workers(*request.cluster, request, problem.survey));
    placement.network = request.cluster->transport->name();
    TRY(measure_nodes(*mesh, problem, request.isa));
  } else {
    problem.survey.nodes = {this_node(request.memory_limit, request.resident_bytes)};
  }
  if (NodeFacts root = problem.survey.nodes.front(); root.threads != placement.threads) {
    root.threads = placement.threads;
    root.speed = root.speed_alone = TRY(measure_alone(problem, root, request.isa));
    problem.survey.root_alone = std::move(root);
  }
  Decision decision = decide(problem, recall_plan(problem));
  if (decision.chosen.fits()) {
    std::ranges::move(remarks_on(problem, decision), std::back_inserter(warnings));
  }
  place(decision.chosen, problem.survey, placement);
  return Planning{std::move(problem), std::move(decision), std::move(placement), std::move(mesh)};
}

Result<Placement> plan_placement(const Model& model, const PlacementRequest& request, JobSize job,
                                 Findings& warnings) {
  if (!has_workers(request)) return choose_placement(model, request, job, warnings);
  const Planning planning = TRY(plan_job(model, request, job, warnings));
  const Plan& plan = planning.decision.chosen;
  if (!plan.fits()) return refusal_for(planning.problem, plan);
  return planning.placement;
}

Result<std::unique_ptr<Engine>> start_engine(const Model& model, const PlacementRequest& request,
                                             JobSize job, const Notify& notify,
                                             const Progress& progress) {
  Job first{model, request, job, notify, progress};
  LoadedModel loaded = TRY(first.load());
  Recovery recovery;
  if (has_workers(first.request) && request.cluster->recover) {
    // The engine outlives the caller's model, and has to read the weights again.
    const auto kept = std::make_shared<const Model>(model);
    recovery = [kept, again = Job{*kept, first.request, job, notify, progress}](
                   const Finding& fault) mutable -> Result<LoadedModel> {
      if (!again.get_over(fault)) return fault;
      return again.load();
    };
  }
  return std::make_unique<Engine>(std::move(loaded), model.shape.vocabulary, notify,
                                  std::move(recovery));
}

}  // namespace plumb

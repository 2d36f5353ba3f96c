#include "perf/bench/sweep.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "cluster/start.h"
#include "perf/bench/samples.h"
#include "perf/results/baseline.h"
#include "perf/results/diagnosis.h"
#include "perf/results/words.h"
#include "platform/host.h"

namespace plumb {
namespace {

struct Point {
  uint64_t nodes = 1;
  std::optional<uint64_t> threads;
  uint64_t depth = 0;
  std::optional<Split> split;
  std::optional<LinkModel> link;

  bool operator==(const Point&) const = default;
};

// Each of `points` with each of `values`. What only concerns several nodes is not varied for one.
template <class Value, class Field>
void vary(std::vector<Point>& points, const std::vector<Value>& values, Field Point::* field,
          bool concerns_one_node) {
  if (values.empty()) return;
  std::vector<Point> varied;
  for (Point point : points) {
    for (const Value& value : values) {
      if (concerns_one_node || point.nodes > 1) point.*field = value;
      if (varied.size() <= limits::benchmark_runs && std::ranges::count(varied, point) == 0) {
        varied.push_back(point);
      }
    }
  }
  points = std::move(varied);
}

Result<std::vector<Point>> points_of(const BenchSweep& sweep) {
  const PlacementRequest& request = sweep.request;
  const uint64_t nodes = request.cluster ? request.cluster->workers.size() + 1 : 1;
  std::vector<Point> points = {{nodes, request.threads, 0, request.split}};
  vary(points, sweep.plan.depths, &Point::depth, true);
  vary(points, sweep.plan.threads, &Point::threads, true);
  vary(points, sweep.plan.nodes, &Point::nodes, true);
  vary(points, sweep.plan.links, &Point::link, false);
  vary(points, sweep.plan.splits, &Point::split, request.devices.names.size() > 1);
  if (points.size() > limits::benchmark_runs) {
    return failure(Code::bad_usage, "the sweep has more configurations than the limit",
                   {{"limit", limits::benchmark_runs}}, "run it in parts");
  }
  const auto emulates = [](const auto& link) { return link.has_value(); };
  if (nodes == 1 && std::ranges::any_of(sweep.plan.links, emulates)) {
    return failure(Code::bad_usage, "--link needs several nodes", {}, "add --nodes 1,2");
  }
  return points;
}

class SweepRunner {
 public:
  SweepRunner(const BenchSweep& sweep, std::vector<Point> points)
      : sweep_(sweep), points_(std::move(points)), samples_(points_.size()) {}

  Status run() {
    constexpr int second_chances = 2;
    for (const Point& point : points_) {  // What cannot run is refused before anything has.
      Findings told_later;
      TRY(settle_placement(sweep_.model.config, request_for(point), job_of(point), told_later));
    }
    for (uint64_t round = 0; round < sweep_.plan.rounds; ++round) {
      for (size_t i = 0; i < points_.size(); ++i) TRY(try_point(i, round == 0));
    }
    for (int chance = 0; chance < second_chances; ++chance) {
      for (size_t i = 0; i < points_.size(); ++i) {
        if (seems_slower(samples_[i])) TRY(try_point(i, false));
      }
    }
    return finished().empty() ? refusal_ : check_results();
  }

  std::vector<BenchRun> finished() const {
    std::vector<BenchRun> runs;
    for (const Samples& samples : samples_) {
      if (samples.empty()) continue;
      BenchRun& run = runs.emplace_back(samples.summary());
      if (const BenchRun* before = counterpart(run, sweep_.baseline)) {
        run.against_baseline = ratios_to(run, *before);
      }
    }
    return runs;
  }

 private:
  PlacementRequest request_for(const Point& point) const {
    PlacementRequest request = sweep_.request;
    request.threads = point.threads;
    request.split = point.split;
    request.use_every_node = request.wants_prediction = true;
    if (!request.cluster) return request;
    auto cluster = std::make_shared<Cluster>(*request.cluster);
    cluster->workers.resize(point.nodes - 1);
    cluster->link = point.link;
    request.cluster = std::move(cluster);
    return request;
  }

  JobSize job_of(const Point& point) const {
    const BenchPlan& plan = sweep_.plan;
    return {point.depth + std::max(plan.prompt_tokens, plan.steps), 0,
            Workload{plan.prompt_tokens, plan.steps, point.depth}};
  }

  bool seems_slower(const Samples& samples) const {
    if (samples.empty()) return false;
    const BenchRun run = samples.summary();
    const BenchRun* before = counterpart(run, sweep_.baseline);
    return before != nullptr && !regressions(run, *before).empty();
  }

  Status try_point(size_t i, bool first_round) {
    if (!first_round && samples_[i].empty()) return {};
    Status status = measure(points_[i], samples_[i], first_round);
    if (status.ok()) return sweep_.on_round(finished(), samples_[i].summary());
    if (status.finding().code != Code::insufficient_memory || points_.size() == 1) return status;
    Finding left_out = status.finding();
    left_out.severity = Severity::warning;
    left_out.message =
        fmt::format("{} left out: {}", counted(points_[i].nodes, "node"), left_out.message);
    sweep_.notify(std::move(left_out));
    refusal_ = std::move(status);
    return {};
  }

  // Uses the model's own working set, so a model that fits a CPU cache gets that cache's bandwidth.
  Result<MachineLimits> limits_for(const Placement& placement) const {
    constexpr uint64_t beyond_caches = 512 << 20;
    const uint64_t bytes = std::min(sweep_.facts.weight_bytes, beyond_caches);
    const double seconds = std::clamp(static_cast<double>(bytes) / 1e9, 2e-3, 0.2);
    return measure_limits({placement.isa.name, placement.threads, bytes, seconds});
  }

  Status measure(const Point& point, Samples& samples, bool first_round) {
    restart_memory_count();
    PlacementRequest request = request_for(point);
    request.resident_bytes = resident_memory();
    // The planner's remarks are dropped: the verdict says the same, from measurements.
    const Notify notify = [&](Finding finding) {
      const bool is_remark = !finding.evidence["predicted_ms_per_token"].is_null();
      if (first_round && !is_remark) sweep_.notify(std::move(finding));
    };
    auto engine = TRY(start_engine(sweep_.model, request, job_of(point), notify, sweep_.progress));
    const Placement placement = engine->placement();
    const BenchPlan& plan = sweep_.plan;
    samples.begin_round(sweep_.model, sweep_.facts, placement,
                        {.link = point.link ? point.link->text() : "",
                         .depth = point.depth,
                         .prompt_tokens = plan.prompt_tokens,
                         .steps = plan.steps});
    TimedJob job(*engine, sweep_.model.config.vocabulary, samples.described().config);
    TRY(job.warm_up(plan.warmups));
    for (uint64_t i = 0; i < plan.repeats; ++i) {
      Repeat repeat = TRY(job.repeat());
      TRY(samples.add(std::move(repeat)));
      TRY(let_peers_run(samples));
    }
    samples.add_peaks(TRY(engine->peak_memory_by_node()));
    engine.reset();
    release_freed_memory();
    if (point.nodes == 1 && !placement.any_gpu) samples.add_limits(TRY(limits_for(placement)));
    return {};
  }

  // A peer that fails is skipped for the rest of that configuration.
  Status let_peers_run(Samples& samples) const {
    for (size_t i = 0; i < sweep_.peers.size(); ++i) {
      const Peer& peer = sweep_.peers[i];
      if (!peer.can_match(samples.described()) || !samples.awaits_peer(i)) continue;
      const Result<PeerTurn> turn =
          peer.take_turn(samples.described().config, sweep_.model.config.layers.size());
      if (turn.ok()) {
        samples.add_peer_turn(i, *turn);
        continue;
      }
      if (turn.finding().code != Code::peer_failed) return turn.status();
      Finding fault = turn.finding();
      fault.add_evidence("run", samples.described().full_label());
      // distributed-llama runs only on the node counts that divide the model.
      if (samples.described().is_split()) fault.severity = Severity::warning;
      sweep_.notify(std::move(fault));
    }
    return {};
  }

  Status check_results() const {
    const std::vector<BenchRun> runs = finished();
    Json::Array crowded;
    for (const BenchRun& run : runs) {
      if (run.oversubscribed()) crowded.emplace_back(run.full_label());
    }
    if (!crowded.empty()) {
      sweep_.notify(warning(Code::too_many_threads,
                            fmt::format("{} of {} had more threads than cores", crowded.size(),
                                        counted(runs.size(), "run")),
                            {{"runs", crowded}}));
    }
    for (const Peer& peer : sweep_.peers) {
      if (std::ranges::any_of(runs, [&](const BenchRun& run) { return peer.can_match(run); })) {
        continue;
      }
      sweep_.notify(failure(Code::peer_failed, "a peer can run none of these configurations",
                            {{"program", peer.program()}},
                            "add a run on one node; on several, only dllama and a llama.cpp with "
                            "RPC run, on loopback"));
    }
    return check_same_logits(runs);
  }

  const BenchSweep& sweep_;
  std::vector<Point> points_;
  std::vector<Samples> samples_;
  Status refusal_;
};

}  // namespace

Status run_sweep(const BenchSweep& sweep, std::vector<BenchRun>& runs) {
  SweepRunner runner(sweep, TRY(points_of(sweep)));
  Status status = runner.run();
  runs = runner.finished();
  return status;
}

}  // namespace plumb

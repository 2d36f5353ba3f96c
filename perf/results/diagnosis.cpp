#include "perf/results/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>

#include "perf/results/words.h"
#include "transport/link_model.h"

namespace plumb {
namespace {

constexpr double gigabit_bytes_per_s = 117.7e6;
constexpr double loopback_bytes_per_s = 1e9;

// Where the time of a mean token goes, beyond its fair share of the work.
class Losses {
 public:
  Losses(const BenchRun& run, const BenchRun* alone)
      : run_(run), token_(run.mean_token()), root_(token_.nodes.front()) {
    const auto link = LinkModel::parse(run.config.link);
    bytes_per_s_ = run.loopback ? loopback_bytes_per_s : gigabit_bytes_per_s;
    if (run.probed) bytes_per_s_ = run.probed->bytes_per_s;
    if (link && link->bits_per_second != 0) bytes_per_s_ = 1e6 / link->seconds_on_wire(1e6);
    for (const NodeTiming& node : token_.nodes) {
      busiest_bytes_ = std::max({busiest_bytes_, node.sent_bytes, node.received_bytes});
      all_bytes_ += node.sent_bytes;
      all_eval_ms_ += node.eval_ms;
    }
    const auto nodes = static_cast<double>(run.config.nodes);
    if (token_.nodes.size() == 1) all_eval_ms_ *= nodes;
    one_node_ms_ = alone != nullptr ? alone->token_ms() : all_eval_ms_;
    // Without the other stages' times, estimate them as one node's time minus the root's.
    const double turns_in_wire = by_layers() && !run.knows_waiting
                                     ? std::clamp(one_node_ms_ - root_.eval_ms, 0.0, root_.wire_ms)
                                     : 0;
    const double work_ms = root_.eval_ms + root_.wait_ms + turns_in_wire;
    wire_ms_ = root_.wire_ms - turns_in_wire;
    transfer_ms_ = std::min(wire_ms_, ms_at(bytes_per_s_));
    latency_ms_ = wire_ms_ - transfer_ms_;
    if (link) {
      emulated_ms_ = 1000 * link->delay_seconds * static_cast<double>(run.exchanges) + transfer_ms_;
    }
    if (!by_layers() && nodes != 0) {
      imbalance_ms_ = work_ms - node_by(&NodeTiming::eval_ms, false).eval_ms;
      scaling_ms_ = node_by(&NodeTiming::eval_ms, false).eval_ms - one_node_ms_ / nodes;
    }
    std::vector<double> syncs;
    syncs.reserve(run.tokens.size());
    for (const TimedToken& each : run.tokens) syncs.push_back(each.timing.nodes[0].sync_ms());
    sync_ms_ = Spread::of(std::move(syncs));
  }

  Diagnosis diagnosis() const {
    Diagnosis found{largest(), root_.sync_ms() / token_.total_ms, one_node_ms_};
    if (run_.exchanges != 0) found.exchange_ms = latency_ms_ / static_cast<double>(run_.exchanges);
    explain(found);
    return found;
  }

 private:
  bool by_layers() const { return run_.config.split == "layers"; }

  // The hops of the layers split follow each other.
  uint64_t bytes_in_a_row() const {
    return by_layers() ? std::max(all_bytes_, busiest_bytes_) : busiest_bytes_;
  }
  double ms_at(double bytes_per_s) const {
    return 1000 * static_cast<double>(bytes_in_a_row()) / bytes_per_s;
  }

  const NodeTiming& node_by(double NodeTiming::* time, bool most) const {
    const auto [least, greatest] = std::ranges::minmax_element(token_.nodes, {}, time);
    return most ? *greatest : *least;
  }

  std::string name_of(size_t rank) const {
    return rank < run_.node_names.size() ? run_.node_names[rank] : fmt::format("node {}", rank + 1);
  }
  std::string name_of(const NodeTiming& node) const { return name_of(&node - token_.nodes.data()); }

  // While a node waits for a CPU core, the delay looks like wire time. Only the difference between
  // nodes counts, since what all lose alike goes to their own network threads.
  bool is_starved() const {
    return node_by(&NodeTiming::starved_ms, true).starved_ms -
               node_by(&NodeTiming::starved_ms, false).starved_ms >
           std::max((latency_ms_ + imbalance_ms_) / 2, token_.total_ms / 5);
  }

  Cause largest() const {
    const bool by_emulation = emulated_ms_ >= token_.total_ms / 2;
    if (run_.oversubscribed() && !by_emulation) return Cause::too_many_threads;
    if (is_starved() && !by_emulation) return Cause::slow_node;
    if (run_.tokens.size() > 2 && root_.sync_ms() - 2 * sync_ms_.median > token_.total_ms / 5) {
      return Cause::stalls;
    }
    // Pipeline stages that run in turn lose nothing against one node, but time on the links is
    // lost. Without the stages' own times, a slow stage looks like link time too.
    if (by_layers() && wire_ms_ <= token_.total_ms * (run_.knows_waiting ? 0.2 : 0.75)) {
      return Cause::taking_turns;
    }
    const std::pair<double, Cause> losses[] = {{token_.total_ms / 10, Cause::none},
                                               {latency_ms_, Cause::exchange_time},
                                               {transfer_ms_, Cause::bandwidth},
                                               {imbalance_ms_, Cause::slow_node},
                                               {scaling_ms_, Cause::shared_memory}};
    return std::ranges::max(losses).second;
  }

  bool link_is_unknown() const { return !run_.probed && run_.config.link.empty(); }

  std::string traffic() const {
    return fmt::format("moving a token's {} takes {} ms at {}", run_.kilobytes(bytes_in_a_row()),
                       figure(ms_at(bytes_per_s_)),
                       link_is_unknown() && !run_.loopback
                           ? "gigabit speed, which is assumed"
                           : fmt::format("{} MB/s", figure(bytes_per_s_ / 1e6)));
  }

  std::string exchanges(const Diagnosis& found) const {
    if (run_.exchanges == 0) {
      return fmt::format("a token's exchanges take {} ms together", figure(latency_ms_));
    }
    return fmt::format("each of a token's {} exchanges takes {} ms", run_.exchanges,
                       figure(found.exchange_ms));
  }

  // What these figures cannot rule out.
  std::string doubts() const {
    const std::vector<double>& speeds = run_.node_speeds;
    if (!run_.knows_waiting && root_.eval_ms != 0) {
      return fmt::format(
          " These figures count waiting as sync, so a worker {} times as slow as the root would "
          "look the same.",
          figure(1 + latency_ms_ / root_.eval_ms));
    }
    if (speeds.empty() || !run_.config.link.empty()) return "";
    const auto [slowest, fastest] = std::ranges::minmax_element(speeds);
    if (*slowest >= 0.7 * *fastest) return "";
    return fmt::format(
        " But {} was probed at {} of the fastest node's speed; if it is throttled, its pauses look "
        "like slow exchanges.",
        name_of(slowest - speeds.begin()), percent(*slowest / *fastest));
  }

  void explain_exchanges(Diagnosis& found) const {
    if (!run_.loopback) {
      found.remedy = "use cables, and turn off power saving and interrupt moderation on the cards";
    }
    const double slow_ms =
        link_is_unknown() && !run_.loopback ? ms_at(gigabit_bytes_per_s / 10) : 0;
    if (slow_ms > wire_ms_ / 2) {
      found.cause = Cause::unknown;
      found.explanation = fmt::format(
          "The cause is either the time per exchange or a slow link: {} take {} ms at 100 Mbit/s, "
          "but a tenth of that at gigabit speed.{}",
          run_.kilobytes(bytes_in_a_row()), figure(slow_ms), doubts());
      found.remedy =
          "measure the links with plumb plan, and see what speed each card has agreed on";
      return;
    }
    found.explanation = fmt::format(
        "The cause is the time per exchange, not bandwidth: {}, while {}.{}{}{}", exchanges(found),
        traffic(),
        slow_ms == 0 ? ""
                     : fmt::format(" Even 100 Mbit/s would explain only {} ms.", figure(slow_ms)),
        slowest_link(), doubts());
  }

  std::string slow_stage() const {
    const NodeTiming& slowest = node_by(&NodeTiming::eval_ms, true);
    if (token_.nodes.size() == 1 || all_eval_ms_ < 1.25 * one_node_ms_) return "";
    return fmt::format(
        " Together they compute for {} ms, against {} on one node; {} takes {} of it.",
        figure(all_eval_ms_), figure(one_node_ms_), name_of(slowest),
        percent(slowest.eval_ms / all_eval_ms_));
  }

  std::string slowest_link() const {
    if (!run_.probed || run_.probed->between.size() != 2 || run_.loopback) return "";
    return fmt::format(" The slowest link is between {} and {}.", run_.probed->between[0],
                       run_.probed->between[1]);
  }

  void explain_imbalance(Diagnosis& found) const {
    const NodeTiming& culprit =
        node_by(is_starved() ? &NodeTiming::starved_ms : &NodeTiming::eval_ms, true);
    found.remedy = "look for other load or heat on " + name_of(culprit);
    if (is_starved()) {
      found.explanation = fmt::format(
          "The cause is {}: it waits {} ms a token for a core, which something else has.",
          name_of(culprit), figure(culprit.starved_ms));
      return;
    }
    found.explanation = fmt::format(
        "Nodes wait up to {} ms a token for each other. The slowest is {}, which computes for {} "
        "ms, against {} ms on the fastest.",
        figure(imbalance_ms_), name_of(culprit), figure(culprit.eval_ms),
        figure(node_by(&NodeTiming::eval_ms, false).eval_ms));
  }

  void explain(Diagnosis& found) const {
    switch (found.cause) {
      case Cause::exchange_time: explain_exchanges(found); break;
      case Cause::stalls:
        found.explanation = fmt::format(
            "The cause is stalls: the median token has {} ms of sync, but the worst has {} ms.",
            figure(sync_ms_.median), figure(sync_ms_.highest));
        found.remedy = "look for lost packets (netstat -s), a weak Wi-Fi signal, or other load";
        break;
      case Cause::bandwidth:
        found.explanation = fmt::format("The cause is bandwidth: {}, of {} ms of sync.{}",
                                        traffic(), figure(root_.sync_ms()), slowest_link());
        if (!run_.loopback) found.remedy = "get a faster link";
        break;
      case Cause::slow_node: explain_imbalance(found); break;
      case Cause::taking_turns:
        found.explanation =
            "With the layers split, nodes take turns on a token. They add memory, and speed for "
            "prompts, concurrent replies and --draft ngram, but not for one plain reply." +
            slow_stage();
        break;
      case Cause::shared_memory:
        found.explanation = fmt::format(
            "The work does not shrink with the share: the fastest node computes for {} ms, where "
            "its part "
            "of one node's time is {} ms.{}",
            figure(node_by(&NodeTiming::eval_ms, false).eval_ms),
            figure(one_node_ms_ / static_cast<double>(run_.config.nodes)),
            run_.loopback ? " Nodes of one machine share its cores and its memory." : "");
        break;
      case Cause::too_many_threads:
        found.explanation =
            fmt::format("This run had {} on {}, so it says nothing about machines of their own.",
                        counted(run_.threads_on_cores, "thread"), counted(run_.cores, "core"));
        break;
      case Cause::none:
      case Cause::unknown: break;
    }
  }

  const BenchRun& run_;
  const Timing token_;
  const NodeTiming& root_;
  double bytes_per_s_ = 0;
  uint64_t busiest_bytes_ = 0;
  uint64_t all_bytes_ = 0;
  double all_eval_ms_ = 0;
  double one_node_ms_ = 0;
  double transfer_ms_ = 0;
  double latency_ms_ = 0;
  double emulated_ms_ = 0;
  double imbalance_ms_ = 0;
  double wire_ms_ = 0;
  Spread sync_ms_;
  double scaling_ms_ = 0;
};

}  // namespace

std::string_view cause_name(Cause cause) {
  constexpr std::string_view names[] = {
      "unknown",      "none",          "exchange-time",    "bandwidth", "slow-node",
      "taking-turns", "shared-memory", "too-many-threads", "stalls"};
  return names[static_cast<size_t>(cause)];
}

Diagnosis diagnose(const BenchRun& run, const BenchRun* alone) {
  if (run.mean_token().total_ms != 0) return Losses(run, alone).diagnosis();
  return {.one_node_ms = alone != nullptr ? alone->token_ms() : 0};
}

bool same_job(const BenchRun& a, const BenchRun& b) {
  return a.engine == b.engine && may_be_equal(a.model.name, b.model.name) &&
         may_be_equal(a.model.weight_bytes, b.model.weight_bytes) &&
         a.config.depth == b.config.depth && may_be_equal(a.config.precision, b.config.precision) &&
         may_be_equal(a.config.cache_type, b.config.cache_type) &&
         (a.generation.median == 0) == (b.generation.median == 0);
}

Status check_same_logits(const std::vector<BenchRun>& runs) {
  for (const BenchRun& run : runs) {
    const auto first = std::ranges::find_if(runs, [&](const BenchRun& other) {
      return !other.logits_hash.empty() && same_job(run, other) && run.build == other.build &&
             run.hash_version == other.hash_version && run.model.name == other.model.name &&
             run.config.steps == other.config.steps &&
             run.config.prompt_tokens == other.config.prompt_tokens;
    });
    if (first == runs.end() || may_be_equal(run.logits_hash, first->logits_hash)) continue;
    return failure(
        Code::conformance_failed,
        fmt::format("{} gave other logits than {}", run.full_label(), first->full_label()),
        {{"logits_hash", run.logits_hash}, {"expected_logits_hash", first->logits_hash}},
        "test the memory of those machines, and run plumb conform on them");
  }
  return {};
}

const BenchRun* one_node_run(const BenchRun& run, const std::vector<BenchRun>& all) {
  const auto merit = [&](const BenchRun& other) {
    return std::tuple(&other == &run, other.source == run.source,
                      other.config.threads == run.config.threads,
                      other.config.prompt_tokens == run.config.prompt_tokens,
                      other.generation.median, other.prompt.median);
  };
  const BenchRun* best = nullptr;
  for (const BenchRun& other : all) {
    if (other.is_split() || !same_job(run, other)) continue;
    if (best == nullptr || merit(other) > merit(*best)) best = &other;
  }
  return best;
}

}  // namespace plumb

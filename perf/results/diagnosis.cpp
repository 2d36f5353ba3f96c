#include "perf/results/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>

#include "cluster/link_model.h"
#include "perf/results/words.h"

namespace plumb {
namespace {

constexpr double gigabit_bytes_per_s = 117.7e6;

// Where the time of a mean token goes, beyond its fair share of the work.
class Losses {
 public:
  Losses(const BenchRun& run, const BenchRun* alone)
      : run_(run), token_(run.mean_token()), root_(token_.nodes.front()) {
    const auto link = LinkModel::parse(run.config.link);
    bytes_per_s_ = run.probed ? run.probed->bytes_per_s : gigabit_bytes_per_s;
    if (link && link->bits_per_second != 0) bytes_per_s_ = 1e6 / link->seconds_on_wire(1e6);
    for (const NodeTiming& node : token_.nodes) {
      busiest_bytes_ = std::max({busiest_bytes_, node.sent_bytes, node.received_bytes});
      all_bytes_ += node.sent_bytes;
      all_eval_ms_ += node.eval_ms;
    }
    const auto nodes = static_cast<double>(run.config.nodes);
    if (token_.nodes.size() == 1) all_eval_ms_ *= nodes;
    one_node_ms_ = alone != nullptr ? alone->token_ms() : all_eval_ms_;
    transfer_ms_ = std::min(root_.wire_ms, ms_at(bytes_per_s_));
    latency_ms_ = root_.wire_ms - transfer_ms_;
    if (link) {
      emulated_ms_ = 1000 * link->delay_seconds * static_cast<double>(run.exchanges) + transfer_ms_;
    }
    if (by_layers()) {
      turns_ms_ = root_.eval_ms + root_.wait_ms - one_node_ms_ / std::max(1.0, nodes);
    } else if (nodes != 0) {
      imbalance_ms_ = root_.eval_ms + root_.wait_ms - all_eval_ms_ / nodes;
      scaling_ms_ = (all_eval_ms_ - one_node_ms_) / nodes;
    }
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

  Cause largest() const {
    if (run_.oversubscribed() && emulated_ms_ < token_.total_ms / 2) return Cause::too_many_threads;
    // On a pipeline, taking turns is no loss against one node, but time on the links is.
    const bool links_matter = by_layers() && root_.wire_ms > token_.total_ms / 5;
    const std::pair<double, Cause> losses[] = {{token_.total_ms / 10, Cause::none},
                                               {latency_ms_, Cause::exchange_time},
                                               {transfer_ms_, Cause::bandwidth},
                                               {imbalance_ms_, Cause::slow_node},
                                               {links_matter ? 0 : turns_ms_, Cause::taking_turns},
                                               {scaling_ms_, Cause::shared_memory}};
    return std::ranges::max(losses).second;
  }

  std::string traffic() const {
    const bool assumed = !run_.probed && run_.config.link.empty();
    return fmt::format("moving a token's {} takes {} ms at {}", run_.kilobytes(bytes_in_a_row()),
                       figure(ms_at(bytes_per_s_)),
                       assumed ? "gigabit speed, which is assumed"
                               : fmt::format("{} MB/s", figure(bytes_per_s_ / 1e6)));
  }

  std::string exchanges(const Diagnosis& found) const {
    if (run_.exchanges == 0) {
      return fmt::format("a token's exchanges take {} ms together", figure(latency_ms_));
    }
    return fmt::format("each of a token's {} exchanges takes {} ms", run_.exchanges,
                       figure(found.exchange_ms));
  }

  // What a log of the root alone cannot rule out.
  std::string doubts() const {
    std::string text;
    if (!run_.probed && run_.config.link.empty()) {
      const double slow_ms = ms_at(gigabit_bytes_per_s / 10);
      text += slow_ms > root_.wire_ms / 2
                  ? " If the link runs at only 100 Mbit/s, bandwidth is the cause after all."
                  : fmt::format(" Even 100 Mbit/s would explain only {} ms.", figure(slow_ms));
    }
    if (!run_.knows_waiting && root_.eval_ms != 0) {
      text += fmt::format(
          " These figures count waiting as sync, so a worker {} times as slow as the root would "
          "look the same.",
          figure(1 + latency_ms_ / root_.eval_ms));
    }
    return text;
  }

  std::string slowest_link() const {
    if (!run_.probed || run_.probed->between.size() != 2 || run_.loopback) return "";
    return fmt::format(" The slowest link is between {} and {}.", run_.probed->between[0],
                       run_.probed->between[1]);
  }

  void explain_imbalance(Diagnosis& found) const {
    const auto [fastest, slowest] =
        std::ranges::minmax_element(token_.nodes, {}, &NodeTiming::eval_ms);
    const size_t rank = slowest - token_.nodes.begin();
    const std::string name =
        rank < run_.node_names.size() ? run_.node_names[rank] : fmt::format("node {}", rank + 1);
    found.explanation = fmt::format(
        "Nodes wait {} ms a token for each other. The slowest is {}, which computes for {} ms, "
        "against {} ms on the fastest.",
        figure(imbalance_ms_), name, figure(slowest->eval_ms), figure(fastest->eval_ms));
    found.remedy = "look for other load or heat on " + name;
  }

  void explain(Diagnosis& found) const {
    switch (found.cause) {
      case Cause::exchange_time:
        found.explanation =
            fmt::format("The cause is the time per exchange, not bandwidth: {}, while {}.{}{}",
                        exchanges(found), traffic(), doubts(), slowest_link());
        if (!run_.loopback) {
          found.remedy =
              "use cables, and turn off power saving and interrupt moderation on the cards";
        }
        break;
      case Cause::bandwidth:
        found.explanation = fmt::format("The cause is bandwidth: {}, of {} ms of sync.{}",
                                        traffic(), figure(root_.sync_ms()), slowest_link());
        if (!run_.loopback) found.remedy = "get a faster link";
        break;
      case Cause::slow_node: explain_imbalance(found); break;
      case Cause::taking_turns:
        found.explanation =
            "With the layers split, nodes take turns on a token. They add memory and prompt "
            "speed, but cannot generate faster than one.";
        break;
      case Cause::shared_memory:
        found.explanation = fmt::format(
            "The work does not shrink with the share: each node computes for {} ms, where its part "
            "of one node's time is {} ms.{}",
            figure(all_eval_ms_ / static_cast<double>(run_.config.nodes)),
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
  double turns_ms_ = 0;
  double scaling_ms_ = 0;
};

}  // namespace

std::string_view cause_name(Cause cause) {
  constexpr std::string_view names[] = {
      "unknown",   "none",         "exchange-time", "bandwidth",
      "slow-node", "taking-turns", "shared-memory", "too-many-threads"};
  return names[static_cast<size_t>(cause)];
}

Diagnosis diagnose(const BenchRun& run, const BenchRun* alone) {
  if (run.mean_token().total_ms != 0) return Losses(run, alone).diagnosis();
  return {.one_node_ms = alone != nullptr ? alone->token_ms() : 0};
}

bool same_job(const BenchRun& a, const BenchRun& b) {
  return a.engine == b.engine && a.model.name == b.model.name &&
         a.model.weight_bytes == b.model.weight_bytes && a.config.depth == b.config.depth &&
         a.config.precision == b.config.precision && a.config.cache_type == b.config.cache_type &&
         (a.generation.median == 0) == (b.generation.median == 0);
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

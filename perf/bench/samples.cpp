#include "perf/bench/samples.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "base/strings.h"

#include "cluster/planner/model_profile.h"

namespace plumb {
namespace {

template <class Items, class Value>
Spread spread_over(const Items& items, const Value& value) {
  std::vector<double> values;
  values.reserve(items.size());
  for (const auto& item : items) values.push_back(value(item));
  return Spread::of(std::move(values));
}

template <class Item, class Value>
const Item& median_of(const std::vector<Item>& items, const Value& value) {
  const double median = spread_over(items, value).median;
  return *std::ranges::min_element(
      items, {}, [&](const Item& item) { return std::abs(value(item) - median); });
}

}  // namespace

void Samples::begin_round(const Model& model, const BenchedModel& facts, const Placement& placement,
                          Configuration job) {
  placement_ = placement;
  if (placement.prediction) predictions_.push_back(*placement.prediction);
  job.nodes = placement.nodes.size();
  job.split = split_name(placement.split);
  job.threads = placement.threads;
  job.network = job.nodes > 1 ? placement.network : "";
  if (placement.any_gpu) {
    job.devices =
        job.nodes > 1
            ? comma_list(placement.nodes, [](const PlacedNode& node) { return node.device; })
            : comma_list(placement.backends, [](const Backend& backend) { return backend.id(); });
    if (placement.gpu_layers) job.devices += fmt::format(" with -ngl {}", *placement.gpu_layers);
    if (placement.cpu_moe) job.devices += " with --cpu-moe";
  }
  job.precision = precision_name(placement.precision);
  job.cache_type = cache_type_name(placement.cache_type);

  const ModelProfile profile(model);
  const Share whole = Share::whole(model.config);
  const auto state_bytes = [&](uint64_t positions) {
    return profile.state_bytes_read(whole, placement.settings(), static_cast<double>(positions));
  };
  cache_bytes_ =
      static_cast<uint64_t>(state_bytes(job.depth + std::max(job.prompt_tokens, job.steps)));
  run_.bytes_per_token = profile.bytes_read(whole) + state_bytes(job.depth + job.steps / 2);
  run_.products_per_token = profile.products(whole);
  run_.integer_products = input_block_of(profile.usual_type(), placement.precision) != 0;

  const PlacedNode& crowded = *std::ranges::max_element(placement.nodes, {}, [](const auto& node) {
    return static_cast<double>(node.threads_on_cores) / static_cast<double>(node.cores);
  });
  run_.cores = crowded.cores;
  run_.threads_on_cores = crowded.threads_on_cores;
  run_.model = facts;
  run_.layers = model.config.layers.size();
  run_.loopback = job.nodes > 1 && placement.one_host;
  run_.node_names = placement.node_names();
  run_.node_speeds.clear();
  for (const PlacedNode& node : placement.nodes)
    run_.node_speeds.push_back(node.probed_bytes_per_second);
  run_.config = std::move(job);
}

Status Samples::add(Repeat repeat) {
  if (!empty() && repeat.logits_hash() != repeats_.front().logits_hash()) {
    return failure(Code::conformance_failed, "two repeats of the same work gave different logits",
                   {{"repeat", repeats_.size()}},
                   "test this machine's memory, and run plumb conform");
  }
  repeats_.push_back(std::move(repeat));
  return {};
}

void Samples::add_peaks(std::vector<uint64_t> by_node) { peaks_ = std::move(by_node); }

void Samples::add_limits(const MachineLimits& limits) {
  MachineLimits best = run_.limits.value_or(limits);
  for (const auto rate :
       {&MachineLimits::bytes_per_second, &MachineLimits::int8_products_per_second,
        &MachineLimits::float_products_per_second}) {
    best.*rate = std::max(best.*rate, limits.*rate);
  }
  run_.limits = best;
}

bool Samples::awaits_peer(size_t peer) const {
  const auto turns = peer_turns_.find(peer);
  return (turns == peer_turns_.end() ? 0 : turns->second.size()) + 1 == repeats_.size();
}

void Samples::add_peer_turn(size_t peer, PeerTurn turn) {
  peer_turns_[peer].push_back(std::move(turn));
}

PeerRun Samples::summary_of(const std::vector<PeerTurn>& turns) const {
  const auto speed = [&](double PeerTurn::* theirs) {
    return spread_over(turns, [&](const PeerTurn& turn) { return turn.*theirs; });
  };
  const auto ratio = [&](TimedPart Repeat::* ours, double PeerTurn::* theirs) {
    return spread_over(turns, [&](const PeerTurn& turn) {
      const double own = (repeats_[&turn - turns.data()].*ours).tokens_per_second;
      return turn.*theirs == 0 ? 0 : own / turn.*theirs;
    });
  };
  return {turns.front().name,
          speed(&PeerTurn::prompt),
          speed(&PeerTurn::generation),
          ratio(&Repeat::prompt, &PeerTurn::prompt),
          ratio(&Repeat::generation, &PeerTurn::generation),
          std::ranges::max(turns, {}, &PeerTurn::peak_memory_bytes).peak_memory_bytes};
}

Json::Object Samples::details() const {
  Json::Array memory;
  Json::Array hardware;
  for (size_t i = 0; i < placement_.nodes.size(); ++i) {
    const PlacedNode& node = placement_.nodes[i];
    hardware.emplace_back(Json::Object{{"name", node.name},
                                       {"cpu", node.cpu},
                                       {"cores", node.cores},
                                       {"weight_bytes_per_s", node.probed_bytes_per_second}});
    if (i >= peaks_.size()) continue;
    memory.emplace_back(Json::Object{
        {"name", node.name}, {"planned_bytes", node.memory_bytes}, {"peak_bytes", peaks_[i]}});
  }
  return {{"placement", to_json(placement_)},
          {"hardware", std::move(hardware)},
          {"cache_bytes", cache_bytes_},
          {"memory", std::move(memory)}};
}

BenchRun Samples::summary() const {
  const auto generation = [](const Repeat& each) { return each.generation.tokens_per_second; };
  BenchRun run = run_;
  run.repeats = repeats_.size();
  run.prompt =
      spread_over(repeats_, [](const Repeat& each) { return each.prompt.tokens_per_second; });
  run.generation = spread_over(repeats_, generation);
  const TimedPart& usual_generation = median_of(repeats_, generation).generation;
  run.tokens = usual_generation.passes;
  run.gpu_work = usual_generation.gpu_work;
  run.logits_hash = format_hash(repeats_.front().logits_hash());
  run.peak_memory_bytes = peaks_.empty() ? 0 : peaks_.front();
  run.details = details();
  for (const auto& [peer, turns] : peer_turns_) run.peers.push_back(summary_of(turns));
  if (predictions_.empty()) return run;

  const Prediction& usual = median_of(
      predictions_, [](const Prediction& each) { return each.eval_seconds + each.sync_seconds; });
  run.predicted = {1000 * usual.eval_seconds, 1000 * usual.sync_seconds,
                   1 / usual.prompt_token_seconds};
  run.exchanges = usual.exchanges;
  if (usual.exchanges != 0) {
    run.probed = {usual.slowest_link, 1000 * usual.exchange_seconds, usual.link_bytes_per_second};
  }
  return run;
}

}  // namespace plumb

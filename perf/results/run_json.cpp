#include "perf/results/run_json.h"

#include <algorithm>

#include "base/limits.h"
#include "base/strings.h"

namespace plumb {
namespace {

Json range_of(const Spread& spread) { return Json::Array{spread.lowest, spread.highest}; }

Json peer_json(const PeerRun& peer) {
  return Json::Object{{"name", peer.name},
                      {"prompt_tokens_per_s", peer.prompt.median},
                      {"prompt_range", range_of(peer.prompt)},
                      {"generate_tokens_per_s", peer.generation.median},
                      {"generate_range", range_of(peer.generation)},
                      {"prompt_ratio", peer.prompt_ratio.median},
                      {"prompt_ratio_range", range_of(peer.prompt_ratio)},
                      {"generate_ratio", peer.generation_ratio.median},
                      {"generate_ratio_range", range_of(peer.generation_ratio)},
                      {"peak_memory_bytes", peer.peak_memory_bytes}};
}

void add_expectations(const BenchRun& run, Json::Object& fields) {
  if (run.limits) {
    fields.emplace_back(
        "limits", Json::Object{{"bytes_per_s", run.limits->bytes_per_second},
                               {"int8_products_per_s", run.limits->int8_products_per_second},
                               {"float_products_per_s", run.limits->float_products_per_second}});
  }
  if (run.predicted) {
    fields.insert(fields.end(),
                  {{"predicted_ms_per_token", run.predicted->token_ms()},
                   {"predicted_eval_ms", run.predicted->eval_ms},
                   {"predicted_sync_ms", run.predicted->sync_ms},
                   {"predicted_prompt_tokens_per_s", run.predicted->prompt_tokens_per_s}});
  }
  if (!run.against_baseline.empty()) {
    fields.emplace_back("against_baseline", Json::list(run.against_baseline));
  }
  if (run.probed) {
    fields.emplace_back("probed_link", Json::Object{{"between", Json::list(run.probed->between)},
                                                    {"exchange_ms", run.probed->exchange_ms},
                                                    {"bytes_per_s", run.probed->bytes_per_s}});
  }
}

std::string name_in(const Json& value) { return shortened(value.text().value_or(""), 200); }

uint64_t whole_amount(const Json& value) { return static_cast<uint64_t>(amount_of(value)); }

// A range that does not hold its median says nothing.
Spread spread_in(const Json& median, const Json& range) {
  const double middle = amount_of(median);
  if (range.items().size() != 2) return {middle, middle, middle};
  const Spread spread{middle, amount_of(range.items()[0]), amount_of(range.items()[1])};
  return spread.lowest <= middle && middle <= spread.highest ? spread
                                                             : Spread{middle, middle, middle};
}

std::vector<std::string> names_in(const Json& list) {
  std::vector<std::string> names;
  for (const Json& name : list.items()) {
    if (names.size() < limits::nodes) names.push_back(name_in(name));
  }
  return names;
}

NodeTiming node_in(const Json& node) {
  constexpr uint64_t most_bytes = uint64_t{1} << 40;  // So that no sum of them overflows.
  const double sync = amount_of(node["sync_ms"]);
  const double wait = std::min(sync, amount_of(node["wait_ms"]));
  return {amount_of(node["eval_ms"]),
          wait,
          sync - wait,
          std::min(most_bytes, whole_amount(node["sent_bytes"])),
          std::min(most_bytes, whole_amount(node["received_bytes"])),
          amount_of(node["starved_ms"])};
}

TimedToken token_in(const Json& token) {
  Timing timing{.other_ms = amount_of(token["other_ms"]), .nodes = {node_in(token)}};
  const Json::Array& nodes = token["nodes"].items();
  for (size_t i = 1; i < std::min<size_t>(nodes.size(), limits::nodes); ++i) {
    timing.nodes.push_back(node_in(nodes[i]));
  }
  timing.total_ms = timing.nodes[0].eval_ms + timing.nodes[0].sync_ms() + timing.other_ms;
  const double wall = amount_of(token["wall_ms"]);
  return {timing, wall != 0 ? wall : timing.total_ms};
}

PeerRun peer_in(const Json& peer) {
  return {name_in(peer["name"]),
          spread_in(peer["prompt_tokens_per_s"], peer["prompt_range"]),
          spread_in(peer["generate_tokens_per_s"], peer["generate_range"]),
          spread_in(peer["prompt_ratio"], peer["prompt_ratio_range"]),
          spread_in(peer["generate_ratio"], peer["generate_ratio_range"]),
          whole_amount(peer["peak_memory_bytes"])};
}

// `run` has some of these only in its placement.
const Json& setting_in(const Json& run, std::string_view key) {
  return run[key].is_null() ? run["placement"][key] : run[key];
}

Configuration configuration_in(const Json& run) {
  return {whole_amount(setting_in(run, "nodes")),
          name_in(setting_in(run, "split")),
          whole_amount(setting_in(run, "threads")),
          name_in(setting_in(run, "network")),
          name_in(run["link"]),
          whole_amount(run["depth"]),
          whole_amount(run["prompt_tokens"]),
          run["steps"].is_null() ? run["tokens"].items().size() : whole_amount(run["steps"]),
          name_in(setting_in(run, "precision")),
          name_in(setting_in(run, "cache_type")),
          name_in(run["on_devices"])};
}

void read_expectations(const Json& json, BenchRun& run) {
  run.bytes_per_token = amount_of(json["read_bytes_per_token"]);
  run.products_per_token = amount_of(json["products_per_token"]);
  run.integer_products = json["products"].text() != "f32";
  if (const Json& limits = json["limits"]; limits.is_object()) {
    run.limits = {amount_of(limits["bytes_per_s"]), amount_of(limits["int8_products_per_s"]),
                  amount_of(limits["float_products_per_s"])};
  }
  if (const double token_ms = amount_of(json["predicted_ms_per_token"]); token_ms != 0) {
    const double sync_ms = std::min(token_ms, amount_of(json["predicted_sync_ms"]));
    run.predicted = {token_ms - sync_ms, sync_ms, amount_of(json["predicted_prompt_tokens_per_s"])};
  }
  if (const Json& link = json["probed_link"]; amount_of(link["bytes_per_s"]) != 0) {
    run.probed = {names_in(link["between"]), amount_of(link["exchange_ms"]),
                  amount_of(link["bytes_per_s"])};
  }
}

}  // namespace

double amount_of(const Json& value) {
  const double number = value.number().value_or(0);
  return number >= 1e-9 && number <= 1e18 ? number : 0;
}

Json to_json(const BenchedModel& model) {
  return Json::Object{{"name", model.name},
                      {"architecture", model.architecture},
                      {"type", model.type},
                      {"weight_bytes", model.weight_bytes}};
}

Json to_json(const BenchRun& run) {
  const Configuration& config = run.config;
  Json::Object fields = {{"nodes", config.nodes},
                         {"split", config.split},
                         {"threads", config.threads},
                         {"depth", config.depth},
                         {"on_devices", config.devices.empty() ? Json() : Json(config.devices)},
                         {"loopback", run.loopback},
                         {"emulated", !config.link.empty()},
                         {"link", config.link.empty() ? Json() : Json(config.link)},
                         {"oversubscribed", run.oversubscribed()},
                         {"cores", run.cores},
                         {"threads_on_cores", run.threads_on_cores},
                         {"prompt_tokens", config.prompt_tokens},
                         {"steps", config.steps},
                         {"repeats", run.repeats},
                         {"prompt_tokens_per_s", run.prompt.median},
                         {"prompt_range", range_of(run.prompt)},
                         {"generate_tokens_per_s", run.generation.median},
                         {"generate_range", range_of(run.generation)},
                         {"logits_hash", run.logits_hash},
                         {"logits_hash_version", run.hash_version},
                         {"exchanges_per_token", run.exchanges},
                         {"read_bytes_per_token", static_cast<uint64_t>(run.bytes_per_token)},
                         {"products_per_token", static_cast<uint64_t>(run.products_per_token)},
                         {"products", run.integer_products ? "int8" : "f32"},
                         {"weight_bytes", run.model.weight_bytes},
                         {"peak_memory_bytes", run.peak_memory_bytes}};
  add_expectations(run, fields);
  if (run.gpu_work.submissions != 0) {
    Json::Object counts = {{"tokens", config.steps}, {"layers", run.layers}};
    for (const auto& [name, count] : vulkan::GpuWork::fields())
      counts.emplace_back(name, run.gpu_work.*count);
    fields.emplace_back("gpu_work", std::move(counts));
  }
  fields.insert(fields.end(), run.details.begin(), run.details.end());
  Json::Array peers;
  peers.reserve(run.peers.size());
  for (const PeerRun& peer : run.peers) peers.push_back(peer_json(peer));
  fields.emplace_back("peers", std::move(peers));
  Json::Array tokens;
  tokens.reserve(run.tokens.size());
  for (const TimedToken& token : run.tokens) {
    Json::Object times = to_json(token.timing);
    times.insert(times.end() - 1, {"wall_ms", token.wall_ms});
    tokens.emplace_back(std::move(times));
  }
  fields.emplace_back("tokens", std::move(tokens));
  return fields;
}

BenchRun run_from_json(const Json& json, const Json& document) {
  const Json& model = document["model"];
  BenchRun run{
      .build = name_in(document["build"]),
      .model = {name_in(model.is_object() ? model["name"] : model), name_in(model["architecture"]),
                name_in(model["type"]), whole_amount(json["weight_bytes"])},
      .config = configuration_in(json),
      .loopback = setting_in(json, "loopback").boolean().value_or(false),
      .cores = whole_amount(json["cores"]),
      .threads_on_cores = whole_amount(json["threads_on_cores"]),
      .node_names = names_in(setting_in(json, "node_names")),
      .repeats = whole_amount(json["repeats"]),
      .prompt = spread_in(json["prompt_tokens_per_s"], json["prompt_range"]),
      .generation = spread_in(json["generate_tokens_per_s"], json["generate_range"]),
      .exchanges = whole_amount(json["exchanges_per_token"]),
      .logits_hash = name_in(json["logits_hash"]),
      .hash_version = json["logits_hash_version"].count().value_or(1),
      .peak_memory_bytes = whole_amount(json["peak_memory_bytes"])};
  // In release 0.1.0 GPUs had bits of their own.
  if (!run.config.devices.empty() && run.hash_version == 1) run.logits_hash.clear();
  read_expectations(json, run);
  run.layers = whole_amount(json["gpu_work"]["layers"]);
  for (const auto& [name, count] : vulkan::GpuWork::fields())
    run.gpu_work.*count = whole_amount(json["gpu_work"][name]);
  for (const Json& node : json["hardware"].items()) {
    run.node_speeds.push_back(amount_of(node["weight_bytes_per_s"]));
  }
  for (const Json& ratio : json["against_baseline"].items()) {
    run.against_baseline.push_back(amount_of(ratio));
  }
  for (const Json& peer : json["peers"].items()) run.peers.push_back(peer_in(peer));
  std::erase_if(run.peers, [](const PeerRun& peer) {
    return peer.prompt_ratio.median + peer.generation_ratio.median == 0;
  });
  for (const Json& token : json["tokens"].items()) {
    run.tokens.push_back(token_in(token));
    run.knows_waiting &= !token["wait_ms"].is_null();
  }
  const NodeTiming root = run.mean_token().nodes.front();
  if (run.config.nodes == 0 && root.sync_ms() == 0 && root.received_bytes == 0)
    run.config.nodes = 1;
  if (const double mean_ms = run.mean_token().total_ms; run.generation.median == 0 && mean_ms > 0) {
    run.generation = Spread::of({1000 / mean_ms});
  }
  return run;
}

}  // namespace plumb

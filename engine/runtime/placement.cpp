#include "runtime/placement.h"

#include <fmt/core.h>

#include <algorithm>

#include "platform/cpu.h"
#include "runtime/state/capacity.h"

namespace plumb {
namespace {

constexpr uint64_t default_batch = 512;
constexpr uint64_t default_context = 4096;

Result<uint64_t> choose_context(const ModelConfig& config, const PlacementRequest& request,
                                JobSize job, Findings& warnings) {
  const uint64_t whole_job = job.required + std::min(job.optional, config.context);
  const uint64_t grown = std::min(config.context, std::max(default_context, whole_job));
  const uint64_t context = request.context == PlacementRequest::models_context
                               ? config.context
                               : request.context.value_or(fitted_context(config, grown));
  const bool would_turn_long =
      !config.rope.is_long_in(context) && config.rope.is_long_in(whole_job);
  const char* const also = would_turn_long ? "; that selects the model's long rope factors, which "
                                             "change the logits at every position"
                                           : "";
  if (job.required > context) {
    return failure(
        Code::context_overflow, "the input is longer than the context",
        {{"tokens", job.required}, {"context", context}, {"model_context", config.context}},
        job.required <= config.context
            ? fmt::format("use --ctx {} or more{}", job.required, also)
            : "shorten the input: the model was not trained for this length");
  }
  if (!request.context && context < grown) {
    warnings.push_back(warning(Code::context_overflow,
                               "the context ends where the model's short rope factors do, which "
                               "may be before the last step",
                               {{"context", context}, {"tokens", whole_job}},
                               fmt::format("use --ctx {} to go further{}", grown, also)));
  }
  if (context > config.context) {
    warnings.push_back(warning(Code::context_overflow,
                               "the context is longer than the model was trained for",
                               {{"context", context}, {"model_context", config.context}},
                               "expect poor output past the model's own context"));
  }
  return context;
}

}  // namespace

uint64_t usual_context(const ModelConfig& config) {
  return std::min(config.context, default_context);
}

uint64_t context_with_factors(const Rope& rope, uint64_t positions, bool is_long) {
  if (rope.long_divisors.empty()) return positions;
  return is_long ? std::max(positions, rope.original_context + 1)
                 : std::min(positions, rope.original_context);
}

uint64_t fitted_context(const ModelConfig& config, uint64_t positions) {
  return context_with_factors(config.rope, positions,
                              config.rope.is_long_in(usual_context(config)));
}

std::vector<std::string> Placement::node_names() const {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const PlacedNode& node : nodes) names.push_back(node.name);
  return names;
}

Result<Placement> settle_placement(const ModelConfig& config, const PlacementRequest& request,
                                   JobSize job, Findings& warnings) {
  Placement placement;
  placement.isa = TRY(cpu::choose_isa(request.isa));
  placement.context = TRY(choose_context(config, request, job, warnings));
  placement.threads = request.threads ? *request.threads : usable_cores();
  placement.batch = request.batch.value_or(default_batch);
  placement.precision = request.precision;
  placement.cache_type = request.cache_type.value_or(
      request.precision == Precision::exact ? CacheType::f32 : CacheType::f16);
  placement.shares = request.shares;
  if (request.gpu_layers <= config.layers.size()) placement.gpu_layers = request.gpu_layers;
  placement.sequences = request.sequences;
  placement.snapshots = request.snapshots.value_or(
      request.reuses_prompts ? snapshots_for_reuse(ModelNeeds(config)) : 1);
  placement.kept_windows = request.keeps_all_positions
                               ? all_windows
                               : request.snapshots.value_or(request.reuses_prompts ? 2 : 1);
  placement.split = request.split.value_or(Split::rows);
  if (placement.splits_rows())
    placement.replication = request.replication.value_or(Replication::none);
  return placement;
}

void note_idle_flags(const ModelConfig& config, const PlacementRequest& request,
                     const Placement& placement, Findings& notes) {
  if (request.wants_gpu && !placement.any_gpu) {
    notes.push_back(
        note(Code::device_unavailable, "no GPU is in use, so -ngl changes nothing", {},
             "plumb devices lists the GPUs; one in software has to be named in --devices"));
  }
  if (!request.cpu_moe || placement.cpu_moe) return;
  if (!config.has_experts()) {
    notes.push_back(note(Code::bad_usage,
                         "the model has no routed experts, so --cpu-moe changes nothing", {},
                         "nothing to do"));
  } else if (!request.wants_gpu) {
    notes.push_back(note(Code::bad_usage, "no GPU is in use, so --cpu-moe changes nothing", {},
                         "add --devices auto to run the rest of the model on a GPU"));
  }
}

Json to_json(const Placement& placement) {
  const size_t nodes = std::max<size_t>(1, placement.nodes.size());
  Json::Array devices;
  Json::Array gpus;
  const size_t own_shards =
      nodes == 1 ? placement.shares.size() : std::max<size_t>(1, placement.backends.size());
  for (size_t shard = 0; shard < own_shards; ++shard) {
    const Backend backend = placement.backend(shard);
    devices.emplace_back(backend.id());
    if (!backend.gpu) continue;
    gpus.emplace_back(Json::Object{{"device", backend.label},
                                   {"name", backend.gpu->info().name},
                                   {"driver", backend.gpu->info().driver},
                                   {"arithmetic", backend.gpu->arithmetic()},
                                   {"tilings", backend.gpu->tuned_tilings()},
                                   {"copy_path", path_name(backend.path)}});
  }
  Json::Object fields{{"nodes", nodes},
                      {"split", split_name(placement.split)},
                      {"devices", devices},
                      {"isa", placement.isa.name},
                      {"threads", placement.threads},
                      {"batch", placement.batch},
                      {"ctx", placement.context},
                      {"precision", precision_name(placement.precision)},
                      {"cache_type", cache_type_name(placement.cache_type)},
                      {"cpu_moe", placement.cpu_moe}};
  if (placement.layer_by_layer) fields.emplace_back("layer_by_layer", true);
  if (placement.sequences > 1) fields.emplace_back("parallel", placement.sequences);
  if (!gpus.empty()) fields.emplace_back("gpus", std::move(gpus));
  if (placement.shares.size() > 1) fields.emplace_back("shares", Json::list(placement.shares));
  if (placement.splits_rows())
    fields.emplace_back("replicate", replication_name(placement.replication));
  if (nodes == 1) return fields;
  Json::Array threads;
  Json::Array node_devices;
  for (const PlacedNode& node : placement.nodes) {
    threads.emplace_back(node.threads);
    node_devices.emplace_back(node.device);
  }
  fields.emplace_back("node_devices", std::move(node_devices));
  fields.emplace_back("node_threads", std::move(threads));
  fields.insert(fields.end(), {{"network", placement.network},
                               {"loopback", placement.one_host},
                               {"node_names", Json::list(placement.node_names())},
                               {"sent_weight_bytes", placement.sent_weight_bytes}});
  return fields;
}

}  // namespace plumb

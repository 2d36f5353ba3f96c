#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "compute/cpu/kernel_sets.h"
#include "model/model.h"
#include "runtime/devices/backend.h"
#include "runtime/pass_settings.h"
#include "runtime/share.h"

namespace plumb {

struct Cluster;

// For jobs that have all their tokens from the start: see runtime/layer_by_layer.h.
enum class LayerByLayer : uint8_t { never, if_too_large, always };

// What the user asked for. What is given is obeyed or refused; what is absent is chosen.
struct PlacementRequest {
  static constexpr uint64_t models_context = 0;  // As `context`: all that it was trained for.

  std::optional<uint64_t> threads;
  std::optional<uint64_t> batch;
  std::optional<uint64_t> context;
  Precision precision = Precision::fast;
  std::optional<CacheType> cache_type;
  std::string isa = "auto";
  std::optional<uint64_t> memory_limit;
  uint64_t resident_bytes = 0;       // Memory already in use, which counts against the limit.
  std::vector<double> shares = {1};  // Proportions, for CPU shards in this process.
  std::optional<Split> split;
  std::shared_ptr<const Cluster> cluster;  // The other nodes, if there are any.
  bool use_every_node = false;             // As with a given split.
  bool wants_prediction = false;           // Even for one node, which then has to be measured.
  DeviceRequest devices = {};
  std::vector<double> tensor_split = {};  // Proportions, for the devices or the nodes.
  uint64_t sequences = 1;
  bool reuses_prompts = false;  // As in a conversation, which is worth more snapshots.
  std::optional<uint64_t> snapshots = {};
  bool keeps_all_positions = false;
  bool cpu_moe = false;
  // As llama.cpp counts them: the output is the first, so a model has one more than its layers.
  std::optional<uint64_t> gpu_layers = {};
  bool wants_gpu = false;  // Any -ngl but 0 was given, so going without a GPU is worth a note.
  bool may_have_fewer_sequences = false;  // The caller tries that after a refusal.
  LayerByLayer layer_by_layer = LayerByLayer::never;
  std::optional<Replication> replication = {};  // If the rows are split.
};

struct Workload {
  uint64_t prompt_tokens = 0;
  uint64_t generated_tokens = 0;
  std::optional<uint64_t> depth = {};  // If set, prompt and generation each start at this position.
};

// The context positions that a job requires, and how many more it could use.
struct JobSize {
  uint64_t required = 0;
  uint64_t optional = 0;
  // Unless it is `required` prompt and `optional` generated tokens.
  std::optional<Workload> own_work;

  Workload work() const { return own_work.value_or(Workload{required, optional}); }
};

struct PlacedNode {
  std::string name;
  uint64_t threads = 0;
  uint64_t memory_bytes = 0;  // As planned.
  std::string cpu = {};
  uint64_t cores = 0;
  uint64_t threads_on_cores = 0;  // Including those of other nodes on the same cores.
  double probed_bytes_per_second = 0;
  std::string device = "cpu";  // Several have commas between them.
};

// The planner's predicted time for a generated token, and the links that it assumed.
struct Prediction {
  double eval_seconds = 0;
  double sync_seconds = 0;
  double prompt_token_seconds = 0;
  uint64_t exchanges = 0;
  std::vector<std::string> slowest_link;  // The names of its ends.
  double exchange_seconds = 0;            // On that link.
  double link_bytes_per_second = 0;       // On the link with the least bandwidth.
};

struct Placement {
  uint64_t threads = 0;  // Of each shard in this process.
  uint64_t batch = 0;
  uint64_t context = 0;
  Precision precision = Precision::fast;
  CacheType cache_type = CacheType::f16;
  cpu::Isa isa;
  std::vector<double> shares;
  Split split = Split::rows;
  std::vector<PlacedNode>
      nodes;            // Those that work, the root first. Each of their devices has a share.
  std::string network;  // Between several: "zeromq" or "mpi".
  bool one_host = true;
  uint64_t sent_weight_bytes = 0;
  std::optional<Prediction> prediction;
  std::vector<Backend> backends;  // Of the shards in this process; none if all are on the CPU.
  bool any_gpu = false;           // On any node.
  uint64_t sequences = 1;
  uint64_t snapshots = 1;
  uint64_t kept_windows = 1;
  std::optional<uint64_t> gpu_layers;  // If -ngl left some to the CPU.
  bool cpu_moe = false;
  bool layer_by_layer = false;
  Replication replication = Replication::none;

  Backend backend(size_t shard) const { return backends.empty() ? Backend() : backends[shard]; }

  bool splits_rows() const { return split == Split::rows && shares.size() > 1; }

  PassSettings settings() const {
    return {std::min(batch, context),
            context,
            cache_type,
            precision,
            sequences,
            snapshots,
            kept_windows,
            cpu_moe,
            !any_gpu && std::ranges::none_of(
                            backends, [](const Backend& each) { return each.gpu != nullptr; })};
  }
  std::vector<std::string> node_names() const;
};

uint64_t usual_context(const ModelConfig& config);  // The default, for a job that fits it.

// The context size nearest to `positions` that selects LongRoPE's long factors, or its short ones.
uint64_t context_with_factors(const Rope& rope, uint64_t positions, bool is_long);

// The context size for a job of `positions`, without --ctx. The context selects LongRoPE's factors,
// and a job's size must not, so this keeps the default context's factors even if it is then too
// short for the job.
uint64_t fitted_context(const ModelConfig& config, uint64_t positions);

// Decides all that does not depend on the nodes. Refuses a job that does not fit the context.
Result<Placement> settle_placement(const ModelConfig& config, const PlacementRequest& request,
                                   JobSize job, Findings& warnings);

// Notes on --cpu-moe and -ngl, if they changed nothing. They are no errors, since scripts give them
// to every model on every machine.
void note_idle_flags(const ModelConfig& config, const PlacementRequest& request,
                     const Placement& placement, Findings& notes);

Json to_json(const Placement& placement);

}  // namespace plumb

#include "cluster/planner/model_profile.h"

#include <algorithm>
#include <numeric>

#include "compute/vulkan/gpu.h"
#include "runtime/pass_memory.h"

namespace plumb {
namespace {

double seen_positions(const KvCacheSpec& cache, double depth) {
  if (cache.sparsity.block != 0)
    return static_cast<double>(
        cache.sparsity.keys_seen(static_cast<uint64_t>(depth), cache.window));
  return cache.window == 0 ? depth : std::min(depth, static_cast<double>(cache.window));
}

// The floats of an indexer's keys that a token reads.
double index_floats_read(const KvCacheSpec& cache, double depth) {
  if (!cache.sparsity.leaves_blocks_out(static_cast<uint64_t>(depth))) return 0;
  return depth * static_cast<double>(cache.index_size) / static_cast<double>(cache.sparsity.block);
}

}  // namespace

ModelProfile::ModelProfile(const Model& model, const TensorType* retyped)
    : model_(&model),
      needs_(model.config),
      last_layer_with_state_(model.config.last_layer_with_state()) {
  const ModelConfig& config = model.config;
  for (uint64_t layer = 0; layer < config.layers.size(); ++layer) {
    for (const BlockSpec& block : config.layers[layer].declare(layer, config.d_model))
      add_block(block);
  }
  std::map<uint32_t, double> weights_by_type;
  for (const TensorSpec& spec : tensor_specs(config)) {
    const Tensor* tensor = model.find(spec.key);
    if (tensor == nullptr) continue;
    const bool converts = retyped != nullptr && spec.kind == TensorKind::matrix &&
                          spec.columns % retyped->block_elements == 0;
    const TensorType& type = converts ? *retyped : *tensor->type;
    add_tensor(spec, type, converts ? 0 : tensor->row_scales());
    has_folded_matrices_ |= tensor->transform != nullptr;
    if (spec.in_layer && spec.kind == TensorKind::matrix && spec.use != 0)
      weights_by_type[type.id] += static_cast<double>(spec.rows * spec.columns);
  }
  usual_type_ =
      find_tensor_type(std::ranges::max_element(weights_by_type, {}, [](const auto& each) {
                         return each.second;
                       })->first);
  const auto accumulate = [](Sums& sums) {
    for (auto& [split, amounts] : sums)
      std::partial_sum(amounts.begin(), amounts.end() - 1, amounts.begin());
  };
  accumulate(recurrent_floats_);
  for (WeightSums* part : {&routed_experts_, &others_}) {
    for (Sums* sums : {&part->bytes, &part->gpu_bytes, &part->bytes_read, &part->products})
      accumulate(*sums);
  }
}

void ModelProfile::add(Sums& sums, const RowSplit& split, std::optional<uint64_t> layer,
                       double amount) const {
  const uint64_t layers = config().layers.size();
  sums.try_emplace(split, layers + 2).first->second[layer.value_or(layers) + 1] += amount;
}

void ModelProfile::add_block(const BlockSpec& block) {
  if (block.kv_cache) cached_layers_[*block.kv_cache].push_back(block.layer);
  for (const RowSplit& state : block.states) add(recurrent_floats_, state, block.layer, 1);
  if (block.experts.count != 0) mixture_layers_.push_back(block.layer);
  if (!block.gathered.empty()) gathers_ += block.gathered.size() + 1;
  for (const ScratchSpec& input : block.gathered)
    gathered_inputs_ += static_cast<double>(input.values());
}

void ModelProfile::add_tensor(const TensorSpec& spec, const TensorType& type, uint64_t row_scales) {
  const auto layer = spec.in_layer ? std::optional(spec.key.layer) : std::nullopt;
  const auto bytes = static_cast<double>(type.bytes_for(spec.columns) + sizeof(float) * row_scales);
  WeightSums& sums = is_of_routed_experts(spec.key.role) ? routed_experts_ : others_;
  add(sums.bytes, spec.split, layer, bytes);
  add(sums.gpu_bytes, spec.split, layer, bytes * vulkan::growth_on_gpu(type, spec.columns));
  const bool only_looked_up =
      spec.key.role == Role::embedding && model_->find({.role = Role::output}) != nullptr;
  if (!only_looked_up) add(sums.bytes_read, spec.split, layer, bytes * spec.use);
  if (layer && *layer <= last_layer_with_state_)
    add(sums.products, spec.split, layer, static_cast<double>(spec.columns) * spec.use);
}

double ModelProfile::total(const Sums& sums, const Share& share) {
  double sum = 0;
  for (const auto& [split, amounts] : sums) {
    const double in_layers = amounts[share.layers.end] - amounts[share.layers.begin];
    sum += static_cast<double>(share.rows_of(split).size()) *
           (in_layers + (share.embeds ? amounts.back() : 0));
  }
  return sum;
}

double ModelProfile::total(Sums WeightSums::* sums, const Share& share, WeightPart part) const {
  return (part != WeightPart::others ? total(routed_experts_.*sums, share) : 0) +
         (part != WeightPart::routed_experts ? total(others_.*sums, share) : 0);
}

double ModelProfile::weight_bytes(const Share& share, WeightPart part) const {
  return total(&WeightSums::bytes, share, part);
}
double ModelProfile::weight_bytes_on_gpu(const Share& share, WeightPart part) const {
  return total(&WeightSums::gpu_bytes, share, part);
}
double ModelProfile::bytes_read(const Share& share, WeightPart part) const {
  return total(&WeightSums::bytes_read, share, part);
}
double ModelProfile::products(const Share& share, WeightPart part) const {
  return total(&WeightSums::products, share, part);
}
uint64_t ModelProfile::mixture_layers(const Share& share) const {
  return std::ranges::lower_bound(mixture_layers_, share.layers.end) -
         std::ranges::lower_bound(mixture_layers_, share.layers.begin);
}
double ModelProfile::recurrent_floats(const Share& share) const {
  return total(recurrent_floats_, share);
}

std::vector<ModelProfile::Caches> ModelProfile::caches(const Share& share,
                                                       const PassSettings& settings) const {
  const StateCapacity capacity(needs_, settings);
  std::vector<Caches> all;
  for (const auto& [spec, layers] : cached_layers_) {
    const auto count = std::ranges::lower_bound(layers, share.layers.end) -
                       std::ranges::lower_bound(layers, share.layers.begin);
    if (count == 0) continue;
    all.push_back({cache_shape(spec, share, settings, capacity), spec, static_cast<double>(count)});
    if (spec.index_size != 0) all.back().index = index_shape(spec, settings, capacity);
  }
  return all;
}

// A recurrent state is read and written.
double ModelProfile::state_bytes_read(const Share& share, const PassSettings& settings,
                                      double depth) const {
  double bytes = 2 * sizeof(float) * recurrent_floats(share);
  for (const Caches& alike : caches(share, settings)) {
    bytes += alike.layers * static_cast<double>(alike.shape.bytes_per_position()) *
             seen_positions(alike.spec, depth);
    bytes += alike.layers * sizeof(float) * index_floats_read(alike.spec, depth);
  }
  return bytes;
}

// Queries meet keys and values; a recurrent state is decayed, asked twice, and updated.
double ModelProfile::state_products(const Share& share, const PassSettings& settings,
                                    double depth) const {
  double sum = 4 * recurrent_floats(share);
  for (const Caches& alike : caches(share, settings)) {
    RowSplit queries = alike.spec.kv_heads;
    queries.sharing = 1;
    sum += 2 * alike.layers *
           static_cast<double>(share.rows_of(queries).size() * alike.spec.readers) *
           seen_positions(alike.spec, depth);
    sum += alike.layers * static_cast<double>(alike.spec.index_heads) *
           index_floats_read(alike.spec, depth);
  }
  return sum;
}

}  // namespace plumb

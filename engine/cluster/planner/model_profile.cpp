#include "cluster/planner/model_profile.h"

#include <algorithm>
#include <numeric>

#include "compute/vulkan/gpu.h"
#include "runtime/pass_memory.h"
#include "runtime/rounded_residual.h"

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
  // The embedding; and the layers' own inputs, both as looked up and as projected.
  add_gathers({1, 0, static_cast<double>(config.d_model)}, Replication::none, true);
  if (const uint64_t width = config.layer_input_width(); width != 0)
    add_gathers({2, 0, 2 * static_cast<double>(width)}, Replication::none, true);
  for (uint64_t layer = 0; layer < config.layers.size(); ++layer) {
    const LayerConfig& own = config.layers[layer];
    const auto blocks = own.declare(layer, config.d_model);
    for (const BlockSpec& block : blocks) {
      add_block(block);
      add_gathers_of(own, block, &block == &blocks[LayerConfig::mixing]);
    }
    add_roundable(layer);
    if (!own.ngrams) continue;
    add_gathers({1, 0, static_cast<double>(own.ngrams->width())}, Replication::none,
                layer <= last_layer_with_state_);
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
    for (auto& [division, amounts] : sums)
      std::partial_sum(amounts.begin(), amounts.end() - 1, amounts.begin());
  };
  accumulate(recurrent_floats_);
  for (WeightSums* part : {&routed_experts_, &others_}) {
    for (Sums* sums : {&part->bytes, &part->gpu_bytes, &part->bytes_read, &part->products})
      accumulate(*sums);
  }
}

void ModelProfile::add(Sums& sums, const Division& division, std::optional<uint64_t> layer,
                       double amount) const {
  const uint64_t layers = config().layers.size();
  sums.try_emplace(division, layers + 2).first->second[layer.value_or(layers) + 1] += amount;
}

void ModelProfile::add_block(const BlockSpec& block) {
  if (block.kv_cache) cached_layers_[*block.kv_cache].push_back(block.layer);
  for (const RowSplit& state : block.states)
    add(recurrent_floats_, {state, Replication::mixer}, block.layer, 1);
  if (block.experts.count != 0) mixture_layers_.push_back(block.layer);
}

void ModelProfile::add_gathers(const Gathers& more, Replication saved_by, bool for_every_token) {
  const size_t end =
      saved_by == Replication::none ? gathers_.size() : static_cast<size_t>(saved_by);
  for (size_t replication = 0; replication < end; ++replication) {
    gathers_[replication].add(more);
    if (for_every_token) prompt_gathers_[replication].add(more);
  }
}

void ModelProfile::add_gathers_of(const LayerConfig& layer, const BlockSpec& block, bool is_mixer) {
  if (block.gathered.empty()) return;
  const bool for_every_token = block.layer < last_layer_with_state_;
  const bool is_normed_first = is_mixer && layer.block<MambaConfig>() != nullptr;
  Gathers inputs{block.gathered.size()};
  for (const ScratchSpec& input : block.gathered)
    (is_normed_first ? inputs.floats : inputs.inputs) += static_cast<double>(input.values());
  add_gathers(inputs, is_mixer ? Replication::mixer : Replication::none, for_every_token);
  add_gathers({1, 0, static_cast<double>(block.d_model)},
              is_mixer ? Replication::output : Replication::none, for_every_token);
}

bool ModelProfile::keeps_residual_blocks(const Share& share) const {
  return share.rows_of(config().residual_split()).end % residual_block_ == 0;
}

// The first block has the embedding, which every shard has whole.
void ModelProfile::add_roundable(uint64_t layer) {
  for (const LayerConfig::Stage stage : {LayerConfig::mixing, LayerConfig::feeding_forward}) {
    const bool mixes = stage == LayerConfig::mixing;
    const uint64_t block = residual_block(*model_, layer, stage, Precision::fast);
    if ((layer == 0 && mixes) || block == 0) continue;
    residual_block_ = std::max(residual_block_, block);
    add_gathers({.roundable = static_cast<double>(config().d_model)}, Replication::output,
                layer + (mixes ? 0 : 1) <= last_layer_with_state_);
  }
}

void ModelProfile::add_tensor(const TensorSpec& spec, const TensorType& type, uint64_t row_scales) {
  const auto layer = spec.in_layer ? std::optional(spec.key.layer) : std::nullopt;
  const auto bytes = static_cast<double>(type.bytes_for(spec.columns) + sizeof(float) * row_scales);
  WeightSums& sums = is_of_routed_experts(spec.key.role) ? routed_experts_ : others_;
  const Division division = {spec.split, replicated_with(spec.key.role)};
  add(sums.bytes, division, layer, bytes);
  add(sums.gpu_bytes, division, layer, bytes * vulkan::growth_on_gpu(type, spec.columns));
  const bool only_looked_up =
      spec.key.role == Role::embedding && model_->find({.role = Role::output}) != nullptr;
  if (!only_looked_up) add(sums.bytes_read, division, layer, bytes * spec.use);
  if (layer && *layer <= last_layer_with_state_)
    add(sums.products, division, layer, static_cast<double>(spec.columns) * spec.use);
}

double ModelProfile::total(const Sums& sums, const Share& share) {
  double sum = 0;
  for (const auto& [division, amounts] : sums) {
    const double in_layers = amounts[share.layers.end] - amounts[share.layers.begin];
    sum += static_cast<double>(share.of(division.second).rows_of(division.first).size()) *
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
           static_cast<double>(share.of_mixer().rows_of(queries).size() * alike.spec.readers) *
           seen_positions(alike.spec, depth);
    sum += alike.layers * static_cast<double>(alike.spec.index_heads) *
           index_floats_read(alike.spec, depth);
  }
  return sum;
}

}  // namespace plumb

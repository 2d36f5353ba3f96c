#include "model/config.h"

#include <algorithm>
#include <numeric>

namespace plumb {
namespace {

// A visitor of fields().
class RangeCheck {
 public:
  template <class... Fields>
  void operator()(Fields&&... values) {
    (visit(values), ...);
  }

  bool passed = true;

 private:
  template <class T>
  void visit(Bounded<T>& field) {
    passed &= field.value >= field.least && field.value <= field.most;  // Never a NaN.
  }
  template <class T>
  void visit(std::vector<T>& items) {
    for (T& item : items) visit(item);
  }
  template <class T>
  void visit(std::optional<T>& value) {
    if (value) visit(*value);
  }
  template <class... Kinds>
  void visit(std::variant<Kinds...>& value) {
    std::visit([this](auto& kind) { this->visit(kind); }, value);
  }
  template <class T>
  void visit(T& value) {
    if constexpr (std::is_class_v<T>) fields(*this, value);
  }
};

void add_tensors_of(const BlockSpec& block, std::vector<TensorSpec>& specs) {
  specs.insert(specs.end(), block.tensors.begin(), block.tensors.end());
  for (uint64_t expert = 0; expert < block.experts.count; ++expert) {
    for (const TensorSpec& spec : block.expert_tensors)
      specs.emplace_back(spec).key.expert = expert;
  }
}

void add_layer_input_tensors(const ModelConfig& config, std::vector<TensorSpec>& specs) {
  const uint64_t width = config.layer_input_width();
  BlockSpec outer;
  outer
      .matrix(Role::layer_input_table,
              {"per_layer_token_embd.weight", "model.embed_tokens_per_layer.weight"}, width,
              config.vocabulary, config.vocabulary_split())
      .use = 0;  // A token reads one row.
  outer.matrix(Role::layer_input_projection,
               {"per_layer_model_proj.weight", "model.per_layer_model_projection.weight"},
               config.d_model, width, RowSplit::blocks(width));
  outer.norm(Role::layer_input_norm,
             {"per_layer_proj_norm.weight", "model.per_layer_projection_norm.weight"},
             config.layers.front().input_size);
  for (const TensorSpec& spec : outer.tensors) specs.emplace_back(spec).in_layer = false;
}

// The layer whose keys and values it reads comes before it, and keeps the same.
bool has_its_kv_owner(const ModelConfig& config, uint64_t layer) {
  const auto* own = config.layers[layer].block<AttentionConfig>();
  if (own == nullptr || !own->kv_owner) return true;
  const auto* owner =
      *own->kv_owner < layer ? config.layers[*own->kv_owner].block<AttentionConfig>() : nullptr;
  return owner != nullptr && !owner->kv_owner && !owner->indexer && !own->indexer &&
         owner->kv_split() == own->kv_split() && owner->kv_heads == own->kv_heads &&
         owner->window == own->window;
}

// A block's result goes to the streams as it is. N-grams keep their state beside a DeltaNet's.
bool fits_the_streams(const ModelConfig& config, const LayerConfig& layer) {
  if (layer.streams != config.streams()) return false;
  if (layer.streams.count == 0) return !layer.ngrams;
  const auto* mixture = layer.block<MoeConfig>();
  return layer.has_mixer() && layer.has_ffn() && !layer.post_norms && layer.input_size == 0 &&
         !layer.scales_output && config.residual_scale == 1 &&
         (mixture == nullptr || mixture->d_latent == 0) &&
         (!layer.ngrams || layer.block<DeltaNetConfig>() != nullptr);
}

bool fits_the_model(const ModelConfig& config, const LayerConfig& layer) {
  if (layer.input_size != config.layers.front().input_size || !fits_the_streams(config, layer))
    return false;
  if (layer.indexer() != nullptr && layer.indexer()->keys.size < 2 * config.rope_pairs)
    return false;
  const auto* mixture = layer.block<MoeConfig>();
  if (mixture != nullptr &&
      (mixture->separate_norms != layer.post_norms ||
       (layer.post_norms && (mixture->d_shared == 0 || mixture->d_latent != 0)))) {
    return false;
  }
  if (mixture != nullptr && mixture->hashed_tokens != 0 &&
      mixture->hashed_tokens != config.vocabulary)
    return false;
  if (const auto* compressed = layer.block<CompressedAttentionConfig>())
    return 2 * std::max(config.rope_pairs, config.sliding_rope_pairs) <= compressed->head_size;
  if (const auto* latent = layer.block<LatentAttentionConfig>())
    return latent->rope_size == 2 * config.rope_pairs;
  const auto* attention = layer.block<AttentionConfig>();
  if (attention == nullptr) return true;
  if (attention->indexer && attention->window != 0) return false;
  const bool has_own_rope = attention->window != 0 && config.sliding_rope;
  return 2 * (has_own_rope ? config.sliding_rope_pairs : config.rope_pairs) <= attention->head_size;
}

void add_needs_of(const BlockSpec& block, ModelNeeds& needs) {
  for (const ScratchSpec& shape : block.scratch) {
    if (shape.columns == 0) continue;
    size_t& count = needs.scratch[shape];
    count = std::max<size_t>(count, std::ranges::count(block.scratch, shape));
  }
  for (const ScratchSpec& input : block.gathered) {
    needs.widest_input.columns = std::max(needs.widest_input.columns, input.columns);
    needs.widest_input.rows_per_token =
        std::max(needs.widest_input.rows_per_token, input.rows_per_token);
  }
  needs.experts.count = std::max(needs.experts.count, block.experts.count);
  needs.experts.used = std::max(needs.experts.used, block.experts.used);
  if (const auto& cache = block.kv_cache) {
    needs.has_full_attention |= cache->window == 0 || cache->sparsity.block != 0;
    if (cache->sparsity.block != 0) needs.pooled_blocks.insert(cache->sparsity.block);
  }
  for (const RowSplit& state : block.states) {
    const uint64_t floats = state.count * state.head_rows;
    needs.state_floats += floats;
    if (floats > needs.largest_state.count * needs.largest_state.head_rows)
      needs.largest_state = state;
  }
}

}  // namespace

uint64_t ModelConfig::widest_window() const {
  uint64_t widest = 0;
  for (const LayerConfig& layer : layers) widest = std::max(widest, layer.window());
  return widest;
}

uint64_t ModelConfig::last_layer_with_state() const {
  uint64_t layer = layers.size() - 1;
  while (layer > 0 && !layers[layer].has_state()) --layer;
  return layer;
}

Status check_config(const ModelConfig& config, std::string_view file) {
  uint64_t experts = 0;
  for (const LayerConfig& layer : config.layers) {
    const auto* mixture = layer.block<MoeConfig>();
    experts += mixture != nullptr ? mixture->experts.count : 0;
    if (experts <= limits::experts) continue;
    return failure(Code::limit_exceeded, "the model has more experts than the limit",
                   {{"file", file},
                    {"experts", config.first<MoeConfig>()->experts.count},
                    {"layers", config.layers.size()}});
  }
  for (const LayerConfig& layer : config.layers) TRY(layer.check(file));
  TRY(config.streams().check(config.d_model, file));
  if (config.layer_input_width() > limits::width) {
    return failure(Code::limit_exceeded, "the layers' inputs together are wider than the limit",
                   {{"file", file}, {"width", config.layer_input_width()}});
  }
  for (uint64_t layer = 0; layer < config.layers.size(); ++layer) {
    if (has_its_kv_owner(config, layer)) continue;
    return failure(Code::bad_metadata,
                   "a layer is to share the keys and values of an earlier one of its kind, but "
                   "there is none",
                   {{"file", file}, {"layer", layer}});
  }
  return {};
}

bool is_sound(const ModelConfig& config) {
  if (config.layers.empty() || config.layers.size() > limits::layers) return false;
  ModelConfig visited = config;
  RangeCheck ranges;
  ranges(visited);
  const auto fits = [&](const LayerConfig& layer) { return fits_the_model(config, layer); };
  return ranges.passed && check_config(config, "").ok() && config.rope_pairs != 0 &&
         std::ranges::all_of(config.layers, fits) && config.rope.is_sound(config.rope_pairs) &&
         (config.query_growth == 0 || config.rope.original_context != 0) &&
         (!config.sliding_rope || (config.sliding_rope_pairs != 0 &&
                                   config.sliding_rope->is_sound(config.sliding_rope_pairs)));
}

TensorSpec outer_spec(Role role, const ModelConfig& config) {
  BlockSpec outer;
  const auto table = [&](BlockSpec::Names names) {
    return outer.matrix(role, names, config.d_model, config.vocabulary, config.vocabulary_split());
  };
  TensorSpec spec =
      role == Role::embedding ? table({"token_embd.weight", "model.embed_tokens.weight"})
      : role == Role::output
          ? table({"output.weight", "lm_head.weight"})
          : outer.norm(role, {"output_norm.weight", "model.norm.weight"}, config.d_model);
  spec.required = role != Role::output;
  spec.in_layer = false;
  return spec;
}

BlockSpec output_streams(const ModelConfig& config) {
  BlockSpec block{0, config.d_model};
  config.streams().declare(StreamsConfig::output, block);
  for (TensorSpec& spec : block.tensors) spec.in_layer = false;
  return block;
}

std::vector<TensorSpec> tensor_specs(const ModelConfig& config, std::span<const uint64_t> layers) {
  std::vector<TensorSpec> specs = {outer_spec(Role::embedding, config)};
  if (config.layer_input_width() != 0) add_layer_input_tensors(config, specs);
  for (const uint64_t layer : layers) {
    for (const BlockSpec& block : config.layers[layer].declare(layer, config.d_model))
      add_tensors_of(block, specs);
  }
  add_tensors_of(output_streams(config), specs);
  if (!config.streams().is_gated()) specs.push_back(outer_spec(Role::output_norm, config));
  specs.push_back(outer_spec(Role::output, config));
  return specs;
}

std::vector<TensorSpec> tensor_specs(const ModelConfig& config) {
  std::vector<uint64_t> all(config.layers.size());
  std::iota(all.begin(), all.end(), 0);
  return tensor_specs(config, all);
}

ModelNeeds::ModelNeeds(const ModelConfig& config)
    : widest_input{config.d_model}, window(config.widest_window()) {
  for (const LayerConfig& layer : config.layers) {
    for (const BlockSpec& block : layer.declare(0, config.d_model)) add_needs_of(block, *this);
  }
}

}  // namespace plumb

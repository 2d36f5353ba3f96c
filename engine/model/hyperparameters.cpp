#include "model/hyperparameters.h"

#include <algorithm>
#include <cmath>

namespace plumb {

std::vector<bool> layer_pattern(uint64_t layers, uint64_t period) {
  std::vector<bool> pattern(layers);
  for (uint64_t i = 0; i < layers; ++i) pattern[i] = period == 0 || (i + 1) % period != 0;
  return pattern;
}

std::optional<uint64_t> period_of(const std::vector<bool>& pattern) {
  const uint64_t period = std::find(pattern.begin(), pattern.end(), false) - pattern.begin() + 1;
  return pattern == layer_pattern(pattern.size(), period) ? std::optional(period) : std::nullopt;
}

float inverse_root(double value) { return 1 / std::sqrt(static_cast<float>(value)); }

float Hyperparameters::score_scale() const {
  return own_score_scale.value_or(inverse_root(static_cast<double>(head_size)));
}

Hyperparameters hyperparameters_of(const ModelConfig& config) {
  // The keys for attention are required even if no layer has it.
  const AttentionConfig unused{1, 1, 2 * config.rope_pairs};
  const auto* attention = config.first<AttentionConfig>();
  const AttentionConfig& heads = attention != nullptr ? *attention : unused;
  Hyperparameters keys{.d_model = config.d_model,
                       .layers = config.layers.size(),
                       .heads = heads.heads,
                       .kv_heads = heads.kv_heads,
                       .head_size = heads.head_size,
                       .vocabulary = config.vocabulary,
                       .context = config.context,
                       .norm_epsilon = config.norm_epsilon,
                       .rope = config.rope,
                       .unrotated = heads.head_size - 2 * config.rope_pairs,
                       .window = {config.widest_window(), {}, config.sliding_rope},
                       .logit_cap = config.logit_cap};
  if (attention != nullptr) keys.own_score_scale = attention->score_scale;
  if (const auto* mixture = config.first<MoeConfig>()) {
    keys.experts = mixture->experts;
    keys.d_shared = mixture->d_shared;
    keys.d_ffn = keys.d_expert = mixture->d_ffn;
  }
  if (const auto* dense = config.first<DenseConfig>()) keys.d_ffn = dense->d_ffn;
  const auto* delta = config.first<DeltaNetConfig>();
  if (delta != nullptr) {
    keys.delta = {delta->key_heads,   delta->value_heads, delta->key_size, delta->conv_kernel, 0,
                  delta->value_width, delta->tiled_output};
  }
  const bool is_mixed = config.has_experts() && config.first<DenseConfig>() != nullptr;
  for (const LayerConfig& layer : config.layers) {
    const auto* own = layer.block<AttentionConfig>();
    if (keys.window.size != 0) keys.window.sliding.push_back(own != nullptr && own->window != 0);
    if (is_mixed) keys.dense_layers.push_back(layer.block<DenseConfig>() != nullptr);
    if (delta != nullptr) keys.delta.layers.push_back(own == nullptr);
  }
  return keys;
}

}  // namespace plumb

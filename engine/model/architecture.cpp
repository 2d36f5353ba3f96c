#include "model/architecture.h"

#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "formats/key_patterns.h"

namespace plumb {

#define FAMILY(name) Family name();
#include "families.inc"
#undef FAMILY

namespace {

LayerConfig configure_layer(const Architecture& architecture, const Hyperparameters& keys,
                            uint64_t index) {
  const auto is_set = [&](const std::vector<bool>& by_layer) {
    return index < by_layer.size() && by_layer[index];
  };
  AttentionConfig attention = architecture.attention;
  attention.heads = keys.heads;
  attention.kv_heads = keys.kv_heads;
  attention.head_size = keys.head_size;
  attention.window = is_set(keys.window.sliding) ? keys.window.size : 0;
  attention.score_scale = keys.score_scale();
  LayerConfig layer{attention, DenseConfig{keys.d_ffn, architecture.activation},
                    architecture.post_norms};
  if (const DeltaNetSizes& delta = keys.delta; is_set(delta.layers)) {
    const uint64_t value_width = delta.value_width + delta.value_heads * delta.value_size;
    layer.mixer = DeltaNetConfig{delta.key_heads, delta.value_heads, delta.key_size,
                                 value_width,     delta.conv_kernel, delta.tiled};
  }
  if (keys.experts.count != 0 && !is_set(keys.dense_layers)) {
    layer.ffn = MoeConfig{keys.experts, keys.d_expert != 0 ? keys.d_expert : keys.d_ffn,
                          architecture.activation, keys.d_shared};
  }
  return layer;
}

}  // namespace

ModelConfig Architecture::configure(const Hyperparameters& keys) const {
  ModelConfig config{
      .d_model = keys.d_model,
      .vocabulary = keys.vocabulary,
      .context = keys.context,
      .norm_epsilon = keys.norm_epsilon,
      .embedding_scale = scales_embedding ? std::sqrt(static_cast<float>(keys.d_model)) : 1,
      .logit_cap = keys.logit_cap,
      .rope = keys.rope,
      .sliding_rope = keys.window.rope,
      .rope_pairs = keys.rope_pairs()};
  for (uint64_t index = 0; index < keys.layers; ++index)
    config.layers.push_back(configure_layer(*this, keys, index));
  return config;
}

std::vector<TensorSpec> Architecture::stored(std::vector<TensorSpec> specs,
                                             const ModelConfig& config) const {
  for (TensorSpec& spec : specs) {
    if (store != nullptr) store(spec, config);
  }
  return specs;
}

std::span<const Architecture> architectures() {
  static const Family all = [] {
    Family joined;
#define FAMILY(name) std::ranges::move(name(), std::back_inserter(joined));
#include "families.inc"
#undef FAMILY
    return joined;
  }();
  return all;
}

const Architecture* find_architecture(std::string_view name, Dialect dialect) {
  for (const Architecture& known : architectures()) {
    const bool is_model_type = std::ranges::count(known.model_types, name, &ModelType::name) != 0;
    if (dialect == Dialect::gguf ? known.name == name : is_model_type) return &known;
  }
  return nullptr;
}

Finding unknown_architecture(std::string_view name, std::string_view file) {
  return failure(
      Code::unknown_architecture, "Plumbline does not run this architecture",
      {{"file", file},
       {"architecture", name},
       {"supported", comma_list(architectures(), [](const auto& known) { return known.name; })}});
}

Status check_activation(const Settings& settings, std::string_view key,
                        const Architecture& architecture) {
  const Json given = settings.get(key);
  const std::string_view usual = architecture.activation == Activation::gelu
                                     ? "gelu_pytorch_tanh gelu_new geglu"
                                     : "silu swish swiglu";
  if (given.is_null() || matches_any(usual, given.text().value_or(""))) return {};
  return settings.unsupported(key, "another activation than its architecture's");
}

}  // namespace plumb

// Meta's Muse Glimmer: gated attention, with rope only in the sliding layers.
#include "model/formats/rope_settings.h"
#include "model/formats/size_settings.h"
#include "model/formats/window_settings.h"
#include "model/stored_views.h"

namespace plumb {
namespace {

constexpr double muse_post_norm_epsilon = 1e-8;  // GGUF has no key for it.

constexpr std::string_view muse_defaults = R"({
  "vocab_size": 202048, "hidden_size": 6656, "intermediate_size": 19968, "num_hidden_layers": 52,
  "num_attention_heads": 32, "num_key_value_heads": 2, "head_dim": 128, "rms_norm_eps": 1e-5,
  "max_position_embeddings": 131072, "attention_bias": false, "sliding_window": 2048,
  "layer_types": null, "final_logit_softcapping": 20, "qk_scale_factor": 3.87,
  "output_multiplier": 0.19611613513818404})";

// A checkpoint's q and k norms have no weights. These are the ones that GGUF has.
Status provide_head_norms(const Settings& settings, uint64_t layers, TensorBinder& binder) {
  const uint64_t size = TRY(settings.count("head_dim", limits::width));
  const float query_scale = TRY(settings.scale("qk_scale_factor"));
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const std::string prefix = layer_prefix(layer, Dialect::hugging_face);
    if (!binder.has_prefix(prefix)) continue;
    for (const auto& [part, weight] :
         {std::pair("self_attn.q_norm.weight", query_scale), {"self_attn.k_norm.weight", 1.F}})
      binder.provide(prefix + part, StoredViews::constant(prefix + part, size, weight));
  }
  return {};
}

Status read_muse_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  const uint64_t layers = TRY(read_layer_count(settings));
  if (settings.dialect() == Dialect::gguf) {
    keys.logit_scale = TRY(settings.scale("logit_scale"));
    return read_rope_pattern(settings, layers, keys);
  }
  keys.logit_scale = TRY(settings.scale("output_multiplier"));
  if (TRY(settings.real("post_norm_eps", 0, muse_post_norm_epsilon)) != muse_post_norm_epsilon)
    return settings.unsupported("post_norm_eps", "another epsilon than 1e-8 after its blocks");
  // Unless they are listed, the global layers count from the last.
  const std::vector<bool> from_the_last = [&] {
    std::vector<bool> local(layers);
    for (uint64_t layer = 0; layer < layers; ++layer) local[layer] = (layers - 1 - layer) % 4 != 0;
    return local;
  }();
  if (settings.get("layer_types").is_null())
    settings.restate("layer_types", sliding_layer_types(from_the_last));
  keys.unrotated_layers = from_the_last;
  keys.unrotated_layers.flip();
  settings.rename(rope_pattern_key, "layer_rope_theta");  // transformers asks only whether it is 0.
  TRY(read_rope_pattern(settings, layers, keys));
  return provide_head_norms(settings, layers, binder);
}

Status leave_global_layers_unrotated(const Settings& /*settings*/, Hyperparameters& keys) {
  if (!keys.unrotated_layers.empty()) return {};
  keys.unrotated_layers = keys.window.sliding;
  keys.unrotated_layers.resize(keys.layers);
  keys.unrotated_layers.flip();
  return {};
}

void store_as_muse(TensorSpec& spec, const ModelConfig& /*config*/) {
  using enum Role;
  const Role role = spec.key.role;
  spec.interleaved_heads = 0;
  if (role == attention_norm || role == post_attention_norm || role == ffn_norm ||
      role == post_ffn_norm)
    spec.hugging_face.values = Storage::Values::minus_one;
}

void write_muse_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  set("logit_scale", keys.logit_scale);
  write_rope_pattern(keys, set);
}

void adapt_to_muse(const Hyperparameters& /*keys*/, ModelConfig& config) {
  config.norms_embedding = true;
  config.post_norm_epsilon = static_cast<float>(muse_post_norm_epsilon);
}

}  // namespace

Family muse_glimmer_family() {
  using enum Role;
  const decltype(ModelType::renamed_keys) renamed = {{"hidden_act", "hidden_activation"}};
  return {{.name = "muse-glimmer",
           .model_types = {{"muse_glimmer_text", muse_defaults, renamed},
                           {"muse_glimmer", muse_defaults, renamed}},
           .attention = {.head_norms = true, .output_gate = true},
           .post_norms = true,
           .global_layer_period = 4,
           .interleaves_rope_rows = true,
           .renamed_tensors = {{attention_gate, "attn_gate.weight", "self_attn.gate_proj.weight"}},
           .store = store_as_muse,
           .fusions = {{Dialect::gguf, "attn_qkv.weight", {query, key, value}}},
           .read_keys = read_muse_keys,
           .read_last_keys = leave_global_layers_unrotated,
           .write_keys = write_muse_keys,
           .adapt = adapt_to_muse}};
}

}  // namespace plumb

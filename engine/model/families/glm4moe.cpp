// GLM-4.5, 4.6 and 4.7, and their Air.
#include "model/formats/prediction_layers.h"
#include "model/formats/router_settings.h"

namespace plumb {
namespace {

constexpr std::string_view glm4moe_defaults = R"({
  "vocab_size": 151552, "hidden_size": 4096, "intermediate_size": 10944, "num_hidden_layers": 46,
  "num_attention_heads": 96, "num_key_value_heads": 8, "max_position_embeddings": 131072,
  "rms_norm_eps": 1e-5, "partial_rotary_factor": 0.5, "attention_bias": false, "num_experts": 128,
  "num_experts_per_tok": 8, "n_shared_experts": 1, "moe_intermediate_size": 1408,
  "first_k_dense_replace": 1, "norm_topk_prob": true})";

Status read_glm4moe_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  const uint64_t layers = TRY(skip_prediction_layers(settings, binder, keys));
  keys.head_norms = settings.dialect() == Dialect::gguf
                        ? binder.has_in_a_layer("attn_q_norm.weight", layers, Dialect::gguf)
                        : TRY(settings.flag("use_qk_norm", false));
  return read_deepseek_mixture(settings, Scoring::sigmoid, layers, keys);
}

}  // namespace

Family glm4moe_family() {
  return {{.name = "glm4moe",
           .model_types = {{"glm4_moe", glm4moe_defaults, {{"num_experts", "n_routed_experts"}}}},
           .experts = Architecture::Mixture::always,
           .may_rotate_in_part = true,
           .renamed_tensors = {{Role::ffn_norm, "post_attention_norm.weight", ""}},
           .read_keys = read_glm4moe_keys,
           .write_keys = write_deepseek_mixture}};
}

}  // namespace plumb

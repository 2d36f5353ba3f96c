#include "model/architecture.h"

#include <algorithm>

#include "base/strings.h"
#include "formats/key_patterns.h"

namespace plumb {
namespace {

// Gemma 3 checkpoints with a vision tower leave out whatever has its default.
constexpr std::string_view gemma3_defaults = R"({
  "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
  "max_position_embeddings": 131072, "tie_word_embeddings": true, "rope_theta": 1e6,
  "hidden_activation": "gelu_pytorch_tanh", "query_pre_attn_scalar": 256, "sliding_window": 4096,
  "layer_types": null, "final_logit_softcapping": null, "attention_bias": false})";

// transformers loads a Mistral that has `layer_types` as a Ministral.
constexpr std::string_view mistral_defaults = R"({
  "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096,
  "layer_types": null})";

}  // namespace

std::span<const Architecture> architectures() {
  using enum Role;
  using enum Architecture::Mixture;
  // clang-format off
  static const Architecture table[] = {
    {.name = "llama",
     .model_types = {
       {"llama", R"({"max_position_embeddings": 2048, "attention_bias": false, "mlp_bias": false})"},
       {"mistral", mistral_defaults}, {"ministral", mistral_defaults},
       {"mixtral", R"({"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": null,
                       "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_experts": 8, "num_experts_per_tok": 2})"}},
     .renamed = {{router, "block_sparse_moe.gate"},
                 {expert_gate, "block_sparse_moe.experts.{}.w1"},
                 {expert_up, "block_sparse_moe.experts.{}.w3"},
                 {expert_down, "block_sparse_moe.experts.{}.w2"}},
     .experts = may,
     .gguf_interleaves_rope = true},

    {.name = "qwen2",
     .model_types = {
       {"qwen2", R"({"max_position_embeddings": 32768, "use_sliding_window": false, "sliding_window": 4096,
                     "max_window_layers": 28, "layer_types": null})"}},
     .requires_qkv_biases = true},

    {.name = "qwen3",
     .model_types = {
       {"qwen3", R"({"max_position_embeddings": 32768, "use_sliding_window": false, "sliding_window": 4096,
                     "max_window_layers": 28, "layer_types": null, "head_dim": 128, "attention_bias": false})"}},
     .extra_roles = {query_norm, key_norm}},

    {.name = "qwen3moe",
     .model_types = {
       {"qwen3_moe", R"({"max_position_embeddings": 32768, "use_sliding_window": false, "sliding_window": 4096,
                         "num_key_value_heads": 4, "num_experts": 128, "num_experts_per_tok": 8,
                         "moe_intermediate_size": 768, "norm_topk_prob": false, "attention_bias": false})"}},
     .extra_roles = {query_norm, key_norm},
     .experts = always},

    {.name = "gemma3",
     .model_types = {{"gemma3_text", gemma3_defaults}, {"gemma3", gemma3_defaults}},
     .extra_roles = {query_norm, key_norm, post_attention_norm, post_ffn_norm},
     .renamed = {{ffn_norm, "pre_feedforward_layernorm"}},
     .activation = Activation::gelu,
     .scales_embedding = true,
     .hf_norm_adds_one = true,
     .global_layer_period = 6,
     // Only the 27B model differs, and in GGUF only its layer count identifies it.
     .gguf_score_width = [](const ModelConfig& s) { return s.layers == 62 ? s.d_model / s.heads : s.head_size; }},

    {.name = "phi3",
     .model_types = {
       {"phi3", R"({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
                    "rms_norm_eps": 1e-5, "sliding_window": null})"}},
     .may_rotate_in_part = true,
     .fuses_matrices = true},
  };
  // clang-format on
  return table;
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

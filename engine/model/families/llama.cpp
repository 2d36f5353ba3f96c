// Llama, Mistral and Mixtral, which GGUF calls all by one name.
#include "model/architecture.h"

namespace plumb {
namespace {

// transformers loads a Mistral that has `layer_types` as a Ministral.
constexpr std::string_view mistral_defaults = R"({
  "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096,
  "layer_types": null})";

constexpr std::string_view mixtral_defaults = R"({
  "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": null,
  "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_experts": 8, "num_experts_per_tok": 2})";

void store_as_llama(TensorSpec& spec, const ModelConfig& /*config*/) {
  std::string_view& name = spec.hugging_face.name;
  switch (spec.key.role) {
    case Role::query:
    case Role::key: spec.gguf.rows = Transposition::of_halves(spec.split.head_rows); break;
    case Role::router: name = "block_sparse_moe.gate.weight"; break;
    case Role::expert_gate: name = "block_sparse_moe.experts.{}.w1.weight"; break;
    case Role::expert_up: name = "block_sparse_moe.experts.{}.w3.weight"; break;
    case Role::expert_down: name = "block_sparse_moe.experts.{}.w2.weight"; break;
    default: break;
  }
}

}  // namespace

Family llama_family() {
  return {{.name = "llama",
           .model_types = {{"llama", R"({"max_position_embeddings": 2048, "attention_bias": false,
                                         "mlp_bias": false})"},
                           {"mistral", mistral_defaults},
                           {"ministral", mistral_defaults},
                           {"mixtral", mixtral_defaults}},
           .experts = Architecture::Mixture::may,
           .store = store_as_llama,
           // When transformers 5 stacks Mixtral's experts, it gives the router the usual name too.
           .fusions = {{Dialect::hugging_face, "mlp.gate.weight", {Role::router}}}}};
}

}  // namespace plumb

// Gemma 3's text model.
#include "model/architecture.h"

namespace plumb {
namespace {

// Checkpoints with a vision tower leave out whatever has its default.
constexpr std::string_view gemma3_defaults = R"({
  "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
  "max_position_embeddings": 131072, "tie_word_embeddings": true, "rope_theta": 1e6,
  "hidden_activation": "gelu_pytorch_tanh", "query_pre_attn_scalar": 256, "sliding_window": 4096,
  "layer_types": null, "final_logit_softcapping": null, "attention_bias": false})";

// Only the 27B model differs, and in GGUF only its layer count identifies it.
uint64_t gemma3_score_width(const Hyperparameters& keys) {
  return keys.layers == 62 ? keys.d_model / keys.heads : keys.head_size;
}

void store_as_gemma3(TensorSpec& spec, const ModelConfig& /*config*/) {
  if (spec.kind == TensorKind::norm) spec.hugging_face.values = Storage::Values::minus_one;
}

}  // namespace

Family gemma3_family() {
  return {{.name = "gemma3",
           .model_types = {{"gemma3_text", gemma3_defaults}, {"gemma3", gemma3_defaults}},
           .attention = {.head_norms = true},
           .activation = Activation::gelu,
           .post_norms = true,
           .scales_embedding = true,
           .global_layer_period = 6,
           .has_sliding_rope = true,
           .gguf_score_width = gemma3_score_width,
           .store = store_as_gemma3}};
}

}  // namespace plumb

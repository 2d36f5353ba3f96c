// Qwen3, dense and with experts.
#include "model/architecture.h"

namespace plumb {

Family qwen3_family() {
  return {{.name = "qwen3",
           .model_types = {{"qwen3", R"({
             "max_position_embeddings": 32768, "use_sliding_window": false, "sliding_window": 4096,
             "max_window_layers": 28, "layer_types": null, "head_dim": 128,
             "attention_bias": false})"}},
           .attention = {.head_norms = true}},
          {.name = "qwen3moe",
           .model_types = {{"qwen3_moe", R"({
             "max_position_embeddings": 32768, "use_sliding_window": false, "sliding_window": 4096,
             "num_key_value_heads": 4, "num_experts": 128, "num_experts_per_tok": 8,
             "moe_intermediate_size": 768, "norm_topk_prob": false, "attention_bias": false})"}},
           .attention = {.head_norms = true},
           .experts = Architecture::Mixture::always}};
}

}  // namespace plumb

// Phi-3 and Phi-4.
#include "model/architecture.h"

namespace plumb {

Family phi3_family() {
  using enum Role;
  using enum Dialect;
  return {{.name = "phi3",
           .model_types = {{"phi3", R"({
             "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
             "rms_norm_eps": 1e-5, "sliding_window": null})"}},
           .may_rotate_in_part = true,
           .fusions = {{gguf, "attn_qkv.weight", {query, key, value}, true},
                       {gguf, "ffn_up.weight", {gate, up}, true},
                       {hugging_face, "self_attn.qkv_proj.weight", {query, key, value}, true},
                       {hugging_face, "mlp.gate_up_proj.weight", {gate, up}, true}}}};
}

}  // namespace plumb

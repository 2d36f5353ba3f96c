#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "model/config.h"
#include "model/settings.h"

// Architectures as data. One description feeds the loaders, the writers, `synth` and the forward
// pass; to add one, add a row to architectures().
namespace plumb {

enum class Role : uint8_t {
  embedding,
  output_norm,
  output,
  attention_norm,  // This and all that follow exist in each layer.
  query,
  key,
  value,
  query_norm,  // Of each head, before rope.
  key_norm,
  attention_output,
  post_attention_norm,  // Of the block's output, before it is added to the residual.
  ffn_norm,
  gate,
  up,
  down,
  router,
  post_ffn_norm,
  expert_gate,  // This and all that follow exist for each expert.
  expert_up,
  expert_down,
};

enum class Activation : uint8_t { silu, gelu };  // GELU in its tanh form.

// A `model_type` of config.json.
struct ModelType {
  std::string_view name;
  // What transformers assumes for absent keys, as JSON. Keys for windows, experts and the like are
  // read only if they are named here, since transformers ignores them for other types.
  std::string_view defaults;
};

struct Renamed {
  Role role;
  std::string_view hugging_face;
};

struct Architecture {
  std::string_view name;  // GGUF's.
  std::vector<ModelType> model_types;
  std::vector<Role> extra_roles;  // Beyond those of a Llama layer.
  std::vector<Renamed> renamed;
  enum class Mixture : uint8_t { never, may, always } experts = Mixture::never;
  Activation activation = Activation::silu;
  bool requires_qkv_biases = false;
  bool scales_embedding = false;  // By sqrt(d_model).
  bool may_rotate_in_part = false;
  bool fuses_matrices = false;  // Files join query, key and value, and gate and up.
  bool hf_norm_adds_one = false;
  bool gguf_interleaves_rope = false;  // GGUF reorders the rows of each query and key head.
  // If not 0, every nth layer has full attention, and the others slide, with their own rope.
  uint64_t global_layer_period = 0;
  // GGUF readers divide attention scores by the square root of this. Null means the head size.
  uint64_t (*gguf_score_width)(const ModelConfig& config) = nullptr;
};

std::span<const Architecture> architectures();
const Architecture* find_architecture(std::string_view name, Dialect dialect);
Finding unknown_architecture(std::string_view name, std::string_view file);

// Fails if `key` names another activation than the architecture has.
Status check_activation(const Settings& settings, std::string_view key,
                        const Architecture& architecture);

}  // namespace plumb

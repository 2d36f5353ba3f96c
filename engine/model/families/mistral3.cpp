// Ministral 3 and Devstral 2: a Llama whose queries grow with the position.
#include "model/formats/rope_settings.h"

namespace plumb {
namespace {

constexpr std::string_view growth_key = "attention.temperature_scale";
constexpr std::string_view all_dim_key = "rope.scaling.yarn_log_multiplier";  // mscale_all_dim

constexpr std::string_view ministral3_defaults = R"({
  "vocab_size": 131072, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 34,
  "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
  "max_position_embeddings": 262144, "sliding_window": null,
  "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
                      "mscale_all_dim": 1, "original_max_position_embeddings": 16384,
                      "llama_4_scaling_beta": 0.1}})";

Status read_query_growth(Settings& settings, TensorBinder& /*binder*/, Hyperparameters& keys) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  settings.skip({all_dim_key});
  keys.query_growth = TRY(settings.scale(
      gguf ? std::string(growth_key) : hugging_face_rope_key(settings, "llama_4_scaling_beta"), 0));
  return {};
}

Status read_mistral3_rope(const Settings& settings, Hyperparameters& keys) {
  Rope& rope = keys.rope;
  if (settings.dialect() == Dialect::hugging_face) {
    if (keys.query_growth == 0 || rope.original_context != 0) return {};
    rope.original_context = TRY(settings.count(
        hugging_face_rope_key(settings, "original_max_position_embeddings"), limits::context));
  } else if (const float all_dim = TRY(settings.scale(all_dim_key, 0)); rope.yarn && all_dim != 0) {
    const double usual = yarn_gain(rope.factor);
    rope.gain *= static_cast<float>(usual / yarn_gain(rope.factor, all_dim) / usual);
  }
  return {};
}

void write_query_growth(const Hyperparameters& keys, const SettingsWriter& set) {
  if (keys.query_growth == 0) return;
  set(growth_key, keys.query_growth);
  set("rope.scaling.original_context_length", keys.rope.original_context);
}

}  // namespace

Family mistral3_family() {
  return {{.name = "mistral3",
           .model_types = {{"ministral3", ministral3_defaults}, {"mistral3", ministral3_defaults}},
           .interleaves_rope_rows = true,
           .read_keys = read_query_growth,
           .read_last_keys = read_mistral3_rope,
           .write_keys = write_query_growth}};
}

}  // namespace plumb

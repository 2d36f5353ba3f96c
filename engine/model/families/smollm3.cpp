// SmolLM3: a Llama in which some layers have no rope.
#include "model/formats/rope_settings.h"
#include "model/formats/size_settings.h"
#include "model/formats/window_settings.h"

namespace plumb {
namespace {

constexpr std::string_view smollm3_defaults = R"({
  "vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36,
  "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 32768,
  "rope_theta": 2e6, "tie_word_embeddings": true, "use_sliding_window": false,
  "sliding_window": null, "layer_types": null, "attention_bias": false, "mlp_bias": false})";

Status read_smollm3_keys(Settings& settings, TensorBinder& /*binder*/, Hyperparameters& keys) {
  const uint64_t layers = TRY(read_layer_count(settings));
  keys.unrotated_layers =
      layer_pattern(layers, TRY(settings.count("no_rope_layer_interval", UINT32_MAX, 4)));
  keys.unrotated_layers.flip();
  const bool gguf = settings.dialect() == Dialect::gguf;
  if (!gguf)
    settings.rename(rope_pattern_key, "no_rope_layers");  // Where 1 means that it has rope.
  TRY(read_rope_pattern(settings, layers, keys));
  if (!gguf && settings.get("layer_types").is_null() &&
      TRY(settings.flag("use_sliding_window", false)))
    settings.restate("layer_types", sliding_layer_types(keys.unrotated_layers));
  return {};
}

}  // namespace

Family smollm3_family() {
  return {{.name = "smollm3",
           .model_types = {{"smollm3", smollm3_defaults}},
           .interleaves_rope_rows = true,
           .read_keys = read_smollm3_keys,
           .write_keys = write_rope_pattern}};
}

}  // namespace plumb

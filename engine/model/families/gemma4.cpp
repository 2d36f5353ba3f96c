// Gemma 4's text models: dense, with experts, and E2B and E4B.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/json_text.h"
#include "model/binding.h"
#include "model/formats/size_settings.h"
#include "model/formats/window_settings.h"

namespace plumb {
namespace {

constexpr std::string_view kv_heads_key = "attention.head_count_kv";
constexpr std::string_view shared_layers_key = "attention.shared_kv_layers";
constexpr std::string_view layer_input_key = "embedding_length_per_layer_input";

std::string with_gemma4_defaults(std::string_view own) {
  return fmt::format(R"({{{}, "vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216,
    "num_hidden_layers": 30, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "global_head_dim": 512, "tie_word_embeddings": true, "hidden_activation": "gelu_pytorch_tanh",
    "layer_types": null, "final_logit_softcapping": null, "attention_bias": false,
    "num_experts": null, "moe_intermediate_size": null, "rope_parameters": {{
      "sliding_attention": {{"rope_type": "default", "rope_theta": 1e4}},
      "full_attention": {{"rope_type": "proportional", "partial_rotary_factor": 0.25,
                         "rope_theta": 1e6}}}}}})",
                     own);
}

const Architecture& gemma4() { return *find_architecture("gemma4", Dialect::gguf); }

// The one count that the layers of a kind have, or else that of the others.
Result<uint64_t> kv_heads_of_kind(const Settings& settings, const Window& window, uint64_t layers,
                                  bool sliding) {
  const std::vector<uint64_t> counts = TRY(settings.counts(kv_heads_key, layers, limits::width));
  std::optional<uint64_t> found;
  for (uint64_t layer = 0; layer < layers; ++layer) {
    if (counts[layer] == 0) return settings.bad(kv_heads_key, "is not positive in every layer");
    if (is_set(window.sliding, layer) != sliding) continue;
    if (found.value_or(counts[layer]) != counts[layer])
      return settings.unsupported(kv_heads_key, "sizes that differ among layers of one kind");
    found = counts[layer];
  }
  return found.value_or(counts.front());
}

Status read_gemma4_gguf(Settings& settings, const TensorBinder& binder, uint64_t layers,
                        Hyperparameters& keys) {
  const Window window = TRY(gguf_window(settings, gemma4(), layers));
  keys.sliding_head_size = TRY(settings.count("attention.key_length_swa", limits::width));
  keys.sliding_kv_heads = TRY(kv_heads_of_kind(settings, window, layers, true));
  settings.restate(kv_heads_key, TRY(kv_heads_of_kind(settings, window, layers, false)));
  keys.kv_shared_layers = TRY(settings.count_or_zero(shared_layers_key, limits::layers));
  keys.layer_input_size = TRY(settings.count_or_zero(layer_input_key, limits::width));
  if (constexpr std::string_view key = "feed_forward_length"; settings.get(key).is_array()) {
    keys.d_ffn_by_layer = TRY(settings.counts(key, layers, limits::width));
    settings.restate(key, std::ranges::min(keys.d_ffn_by_layer));
  }
  // No key says so. E2B and E4B always have values of their own.
  keys.global_values_are_keys =
      keys.layer_input_size == 0 || keys.sliding_kv_heads != settings.get(kv_heads_key).count();
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const std::string name = layer_prefix(layer, Dialect::gguf) + "attn_v.weight";
    if (!is_set(window.sliding, layer) && binder.find(name) != nullptr)
      keys.global_values_are_keys = false;
  }
  if (binder.find("rope_freqs.weight") == nullptr) return binder.missing("rope_freqs.weight");
  return {};
}

// transformers now saves the global layers' sizes as a list of those layers.
Status restate_per_layer_config(Settings& settings, const std::vector<bool>& sliding) {
  constexpr std::string_view key = "per_layer_config";
  const Json listed = settings.get(key);
  if (listed.is_null()) return {};
  const Json first = listed.members().empty() ? Json() : listed.members().front().second;
  bool is_usual = std::ssize(listed.members()) == std::ranges::count(sliding, false);
  for (const auto& [name, own] : listed.members()) {
    uint64_t layer = sliding.size();
    std::from_chars(name.data(), name.data() + name.size(), layer);
    is_usual &=
        layer < sliding.size() && !sliding[layer] && to_json_text(own) == to_json_text(first);
  }
  for (const auto& [name, value] : first.members())
    is_usual &= name == "head_dim" || name == "num_key_value_heads";
  if (!is_usual && !listed.members().empty())
    return settings.unsupported(key, "sizes that differ among layers of one kind");
  settings.restate("global_head_dim",
                   first["head_dim"].is_null() ? settings.get("head_dim") : first["head_dim"]);
  settings.restate("num_global_key_value_heads", first["num_key_value_heads"]);
  return {};
}

Status read_gemma4_heads(Settings& settings, uint64_t layers, Hyperparameters& keys) {
  std::vector<bool> sliding = TRY(hugging_face_window(settings, gemma4(), layers, true)).sliding;
  sliding.resize(layers);
  sliding.back() = false;  // transformers insists.
  settings.restate("layer_types", sliding_layer_types(sliding));
  keys.global_values_are_keys = TRY(settings.flag("attention_k_eq_v", false));
  if (!keys.global_values_are_keys) settings.erase("num_global_key_value_heads");
  TRY(restate_per_layer_config(settings, sliding));

  settings.rename("sliding_head_dim", "head_dim");
  settings.rename("head_dim", "global_head_dim");
  keys.sliding_head_size = TRY(settings.count("sliding_head_dim", limits::width));
  if (settings.get("num_global_key_value_heads").is_null()) return {};
  settings.rename("sliding_kv_heads", "num_key_value_heads");
  settings.rename("num_key_value_heads", "num_global_key_value_heads");
  keys.sliding_kv_heads = TRY(settings.count("sliding_kv_heads", limits::width));
  return {};
}

Status read_gemma4_config(Settings& settings, uint64_t layers, Hyperparameters& keys) {
  TRY(read_gemma4_heads(settings, layers, keys));
  // Only the tokens of an image see each other both ways.
  if (constexpr std::string_view key = "use_bidirectional_attention";
      settings.get(key).text() == "all")
    return settings.unsupported(key, "non-causal attention");
  keys.kv_shared_layers = TRY(settings.count_or_zero("num_kv_shared_layers", limits::layers));
  keys.layer_input_size = TRY(settings.count_or_zero("hidden_size_per_layer_input", limits::width));
  settings.skip({"vocab_size_per_layer_input", "expert_intermediate_size"});
  if (TRY(settings.flag("use_double_wide_mlp", false)) && keys.kv_shared_layers != 0) {
    const uint64_t d_ffn = TRY(settings.count("intermediate_size", limits::width / 2));
    keys.d_ffn_by_layer.assign(layers - std::min(layers, keys.kv_shared_layers), d_ffn);
    keys.d_ffn_by_layer.resize(layers, 2 * d_ffn);
  }
  if (!TRY(settings.flag("enable_moe_block", false))) {
    settings.erase("num_experts");
    keys.dense_layers.assign(layers, true);
  }
  return {};
}

Status read_gemma4_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  const Dialect dialect = settings.dialect();
  const uint64_t layers = TRY(read_layer_count(settings));
  TRY(dialect == Dialect::gguf ? read_gemma4_gguf(settings, binder, layers, keys)
                               : read_gemma4_config(settings, layers, keys));
  keys.dense_layers.resize(layers);  // So that d_ffn is read beside the experts' size.
  // Checkpoints may keep these for layers that read another's keys and values.
  for (uint64_t layer = layers - std::min(layers, keys.kv_shared_layers); layer < layers; ++layer) {
    for (const char* name : {"attn_k", "attn_v", "self_attn.k_", "self_attn.v_"})
      binder.discard_all(layer_prefix(layer, dialect) + name);
  }
  return {};
}

Status leave_scores_unscaled(const Settings& /*settings*/, Hyperparameters& keys) {
  keys.own_score_scale = 1;
  return {};
}

// The last layer of its kind that has keys and values of its own; itself if there is none.
uint64_t kv_owner_of(const Hyperparameters& keys, uint64_t layer) {
  const std::vector<bool>& sliding = keys.window.sliding;
  for (uint64_t end = keys.layers - std::min(keys.layers, keys.kv_shared_layers); end > 0; --end) {
    if (is_set(sliding, end - 1) == is_set(sliding, layer)) return end - 1;
  }
  return layer;
}

void adapt_to_gemma4(const Hyperparameters& keys, ModelConfig& config) {
  config.sliding_rope_pairs = keys.sliding_head_size / 2;
  for (uint64_t index = 0; index < keys.layers; ++index) {
    LayerConfig& layer = config.layers[index];
    layer.input_size = keys.layer_input_size;
    layer.scales_output = true;
    auto& attention = std::get<AttentionConfig>(layer.mixer);
    attention.values_are_keys = keys.global_values_are_keys && attention.window == 0;
    if (attention.window != 0) attention.head_size = keys.sliding_head_size;
    if (attention.window != 0 && keys.sliding_kv_heads != 0)
      attention.kv_heads = keys.sliding_kv_heads;
    if (index + keys.kv_shared_layers >= keys.layers) attention.kv_owner = kv_owner_of(keys, index);

    const uint64_t d_ffn =
        index < keys.d_ffn_by_layer.size() ? keys.d_ffn_by_layer[index] : keys.d_ffn;
    if (auto* mixture = layer.block<MoeConfig>()) {
      mixture->d_shared = d_ffn;
      mixture->separate_norms = true;
      mixture->routing.logit_scale = inverse_root(static_cast<double>(keys.d_model));
    } else {
      layer.block<DenseConfig>()->d_ffn = d_ffn;
    }
  }
}

void write_gemma4_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  std::vector<bool> sliding = keys.window.sliding;
  sliding.resize(keys.layers);
  std::vector<uint64_t> kv_heads;
  kv_heads.reserve(sliding.size());
  for (const bool slides : sliding)
    kv_heads.push_back(slides && keys.sliding_kv_heads != 0 ? keys.sliding_kv_heads
                                                            : keys.kv_heads);
  set.counts(kv_heads_key, kv_heads);
  set("attention.sliding_window", keys.window.size);
  set.flags("attention.sliding_window_pattern", sliding);
  for (const char* key :
       {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"})
    set(key, keys.sliding_head_size);
  set(shared_layers_key, keys.kv_shared_layers);
  set(layer_input_key, keys.layer_input_size);
  if (!keys.d_ffn_by_layer.empty()) set.counts("feed_forward_length", keys.d_ffn_by_layer);
}

}  // namespace

Family gemma4_family() {
  using enum Role;
  static const std::string defaults = with_gemma4_defaults(R"(
    "max_position_embeddings": 131072, "sliding_window": 512, "hidden_size_per_layer_input": 256)");
  static const std::string unified_defaults =
      with_gemma4_defaults(R"("max_position_embeddings": 262144, "sliding_window": 1024)");
  const decltype(ModelType::renamed_keys) renamed = {{"num_experts_per_tok", "top_k_experts"}};
  return {
      {.name = "gemma4",
       .model_types = {{"gemma4_text", defaults, renamed},
                       {"gemma4", defaults, renamed},
                       {"gemma4_unified_text", unified_defaults},
                       {"gemma4_unified", unified_defaults}},
       .attention = {.head_norms = true, .value_norm = true},
       .experts = Architecture::Mixture::may,
       .activation = Activation::gelu,
       .post_norms = true,
       .scales_embedding = true,
       .global_layer_period = 6,
       .has_sliding_rope = true,
       .gguf_score_width = [](const Hyperparameters&) -> uint64_t { return 1; },
       .renamed_tensors = {{router, "", "router.proj.weight"},
                           {expert_gate, "", "experts.{}.gate_proj.weight"},
                           {expert_up, "", "experts.{}.up_proj.weight"},
                           {expert_down, "", "experts.{}.down_proj.weight"},
                           {shared_gate, "ffn_gate.weight", "mlp.gate_proj.weight"},
                           {shared_up, "ffn_up.weight", "mlp.up_proj.weight"},
                           {shared_down, "ffn_down.weight", "mlp.down_proj.weight"}},
       .fusions = {{Dialect::hugging_face, "experts.gate_up_proj", {expert_gate, expert_up}, true},
                   {Dialect::hugging_face, "experts.down_proj", {expert_down}, true}},
       .read_keys = read_gemma4_keys,
       .read_last_keys = leave_scores_unscaled,
       .write_keys = write_gemma4_keys,
       .adapt = adapt_to_gemma4}};
}

}  // namespace plumb

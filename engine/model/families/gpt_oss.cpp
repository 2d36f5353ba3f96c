// OpenAI's gpt-oss.
#include "model/binding.h"
#include "model/formats/size_settings.h"
#include "model/stored_views.h"

namespace plumb {
namespace {

constexpr float swiglu_limit = 7;  // GGUF has no key for it.
constexpr std::string_view truncate_key = "rope.scaling.yarn_truncate";

constexpr std::string_view gpt_oss_defaults = R"({
  "vocab_size": 201088, "hidden_size": 2880, "intermediate_size": 2880, "num_hidden_layers": 36,
  "num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "sliding_window": 128,
  "layer_types": null, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "num_experts": 128,
  "num_experts_per_tok": 4, "attention_bias": true, "rope_theta": 150000,
  "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                      "original_max_position_embeddings": 4096}})";

// A checkpoint has them in MXFP4, or else with their inputs along the slower axis.
Status present_experts(const StoredViews& views, const std::string& name, TensorBinder& binder) {
  const StoredTensor* floats = binder.find(name);
  const StoredTensor* codes = binder.find(name + "_blocks");
  const StoredTensor* scales = binder.find(name + "_scales");
  if (floats != nullptr && floats->sizes.size() == 3 && !floats->bytes.empty()) {
    binder.discard(name);
    binder.provide(name, TRY(views.transposed(*floats, floats->sizes[2], {0, floats->sizes[1]})));
  } else if (codes != nullptr || scales != nullptr) {
    if (codes == nullptr || scales == nullptr)
      return binder.missing(name + (codes == nullptr ? "_blocks" : "_scales"));
    binder.discard(name + "_blocks");
    binder.discard(name + "_scales");
    binder.provide(name, TRY(StoredViews::mxfp4(*codes, *scales)));
  }
  return {};
}

Status read_gpt_oss_keys(Settings& settings, TensorBinder& binder, Hyperparameters& /*keys*/) {
  if (settings.dialect() == Dialect::gguf) {
    settings.assume(Json::Object{{std::string(truncate_key), false}});
    return {};
  }
  for (const auto& [key, usual] :
       {std::pair("swiglu_limit", double{swiglu_limit}), {"swiglu_alpha", 1.702}}) {
    if (TRY(settings.real(key, 0, usual)) != usual)
      return settings.unsupported(key, "another activation than its architecture's");
  }
  settings.skip({"experts_per_token", "initial_context_length"});  // Second names.
  if (const Json method = settings.get("quantization_config")["quant_method"];
      !method.is_null() && method.text() != "mxfp4") {
    return settings.unsupported("quantization_config", "weights quantized for another library");
  }
  const uint64_t layers = TRY(read_layer_count(settings));
  const StoredViews views;
  for (uint64_t layer = 0; layer < layers; ++layer) {
    for (const char* name : {"mlp.experts.gate_up_proj", "mlp.experts.down_proj"})
      TRY(present_experts(views, layer_prefix(layer, Dialect::hugging_face) + name, binder));
  }
  return {};
}

void adapt_to_gpt_oss(const Hyperparameters& /*keys*/, ModelConfig& config) {
  for (LayerConfig& layer : config.layers) {
    auto* mixture = layer.block<MoeConfig>();
    if (mixture == nullptr) continue;
    mixture->biases = true;
    mixture->gate_limit = swiglu_limit;
  }
}

}  // namespace

Family gpt_oss_family() {
  using enum Role;
  using enum Dialect;
  return {
      {.name = "gpt-oss",
       .model_types = {{"gpt_oss", gpt_oss_defaults}},
       .attention = {.requires_biases = true, .sinks = true},
       .experts = Architecture::Mixture::always,
       .activation = Activation::gpt_oss,
       .global_layer_period = 2,
       .renamed_tensors = {{ffn_norm, "post_attention_norm.weight", ""},
                           {router, "", "mlp.router.weight"}},
       .store = [](TensorSpec& spec, const ModelConfig&) { spec.required |= spec.in_layer; },
       .fusions = {{hugging_face, "mlp.experts.gate_up_proj", {expert_gate, expert_up}, true, true},
                   {hugging_face, "mlp.experts.down_proj", {expert_down}, true},
                   // Only ollama joins them, and as the checkpoint does.
                   {gguf, "ffn_gate_up_exps.weight", {expert_gate, expert_up}, false, true}},
       .read_keys = read_gpt_oss_keys,
       .write_keys = [](const Hyperparameters& keys,
                        const SettingsWriter& set) { set(truncate_key, keys.rope.truncate); },
       .adapt = adapt_to_gpt_oss}};
}

}  // namespace plumb

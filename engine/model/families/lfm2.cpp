// Liquid's LFM2, dense and with experts: short convolutions among layers of attention.
#include <algorithm>

#include "model/formats/layer_kinds.h"
#include "model/formats/router_settings.h"
#include "model/formats/size_settings.h"

namespace plumb {
namespace {

constexpr std::string_view lfm2_defaults = R"({
  "vocab_size": 65536, "hidden_size": 2560, "intermediate_size": 12288, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 128000,
  "rms_norm_eps": 1e-5, "rope_theta": 1e6, "tie_word_embeddings": true, "linear_conv_kernel_dim": 3,
  "block_ffn_dim_multiplier": 1})";

constexpr std::string_view lfm2_moe_defaults = R"({
  "vocab_size": 65536, "hidden_size": 2048, "intermediate_size": 7168, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 128000,
  "rms_norm_eps": 1e-5, "rope_theta": 1e6, "tie_word_embeddings": true, "linear_conv_kernel_dim": 3,
  "num_experts": 32, "num_experts_per_tok": 4, "moe_intermediate_size": 1792,
  "first_k_dense_replace": 2, "norm_topk_prob": true})";

// Older configs list the layers that have attention.
void restate_attention_layers(Settings& settings, uint64_t layers) {
  const Json listed = settings.get("full_attn_idxs");
  if (!settings.get("layer_types").is_null()) return;
  Json::Array kinds(layers, listed.is_null() ? "full_attention" : "conv");
  for (const Json& item : listed.items()) {
    if (const uint64_t layer = item.count().value_or(layers); layer < layers)
      kinds[layer] = "full_attention";
  }
  settings.restate("layer_types", std::move(kinds));
}

Status read_convolutions(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  const uint64_t layers = TRY(read_layer_count(settings));
  if (gguf) {
    settings.rename("ssm.conv_kernel", "shortconv.l_cache");
  } else {
    restate_attention_layers(settings, layers);
    // transformers reads none of these.
    settings.skip({"block_dim", "block_norm_eps", "block_use_swiglu", "block_use_xavier_init",
                   "block_mlp_init_scale", "block_out_init_scale", "conv_dim", "conv_dim_out",
                   "conv_use_xavier_init", "num_heads", "use_pos_enc", "theta"});
    settings.skip({"block__name_mlp", "block_ffn_te_autocast", "block_ffn_use_quantized_params",
                   "block_sequence_parallel_norm_across_tp", "ffn_te_autocast",
                   "ffn_use_quantized_params", "sequence_parallel_norm_across_tp"});
  }
  keys.ssm.layers =
      TRY(read_layer_kinds(settings, binder, layers, {"shortconv.", "conv.", "conv"}));
  keys.ssm.conv_kernel =
      TRY(settings.count(gguf ? "ssm.conv_kernel" : "linear_conv_kernel_dim", limits::width));
  keys.ssm.conv_bias = gguf ? binder.has_in_a_layer("shortconv.conv.bias", layers, Dialect::gguf)
                            : TRY(settings.flag("conv_bias", false));
  return {};
}

// The config's width is that of a block without a gate.
Status read_lfm2_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  TRY(read_convolutions(settings, binder, keys));
  if (settings.dialect() == Dialect::gguf) return {};
  const uint64_t multiple = TRY(settings.count("block_multiple_of", limits::width, 256));
  const float multiplier = TRY(settings.scale("block_ffn_dim_multiplier", 0));
  if (!TRY(settings.flag("block_auto_adjust_ff_dim", true))) return {};
  uint64_t width = 2 * TRY(settings.count("intermediate_size", limits::width)) / 3;
  if (multiplier != 0) {
    const double wider =
        settings.get("block_ffn_dim_multiplier").number().value() * static_cast<double>(width);
    width = round_up(static_cast<uint64_t>(std::min(wider, 0x1p40)), multiple);
  }
  settings.restate("intermediate_size", width);
  return {};
}

Status read_lfm2moe_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  TRY(read_convolutions(settings, binder, keys));
  const uint64_t layers = keys.ssm.layers.size();
  TRY(read_routing(settings, Scoring::sigmoid, keys));
  keys.routing.epsilon = 1e-6F;
  keys.choice_bias = settings.dialect() == Dialect::gguf
                         ? binder.has_in_a_layer("exp_probs_b.bias", layers, Dialect::gguf)
                         : TRY(settings.flag("use_expert_bias", true));
  return read_leading_dense_layers(settings, layers, keys);
}

void write_lfm2_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  set("shortconv.l_cache", keys.ssm.conv_kernel);
  write_kv_heads_by_layer(keys, set);
  if (keys.experts.count == 0) return;
  write_routing(keys, set);
  write_leading_dense_layers(keys, set);
}

}  // namespace

Family lfm2_family() {
  using enum Role;
  const Architecture dense{
      .name = "lfm2",
      .model_types = {{"lfm2",
                       lfm2_defaults,
                       {{"rms_norm_eps", "norm_eps"},
                        {"linear_conv_kernel_dim", "conv_L_cache"},
                        {"tie_word_embeddings", "tie_embedding"},
                        {"intermediate_size", "block_ff_dim"}}}},
      .attention = {.head_norms = true},
      .recurrent = Architecture::Recurrent::short_conv,
      .renamed_tensors = {{output_norm, "token_embd_norm.weight", "model.embedding_norm.weight"},
                          {attention_norm, "", "operator_norm.weight"},
                          {ffn_norm, "", "ffn_norm.weight"},
                          {query_norm, "", "self_attn.q_layernorm.weight"},
                          {key_norm, "", "self_attn.k_layernorm.weight"},
                          {attention_output, "", "self_attn.out_proj.weight"},
                          {gate, "", "feed_forward.w1.weight"},
                          {up, "", "feed_forward.w3.weight"},
                          {down, "", "feed_forward.w2.weight"},
                          {router, "", "feed_forward.gate.weight"},
                          {choice_bias, "", "feed_forward.expert_bias"},
                          {expert_gate, "", "feed_forward.experts.{}.w1.weight"},
                          {expert_up, "", "feed_forward.experts.{}.w3.weight"},
                          {expert_down, "", "feed_forward.experts.{}.w2.weight"}},
      .fusions = {{Dialect::hugging_face,
                   "feed_forward.experts.gate_up_proj",
                   {expert_gate, expert_up}},
                  {Dialect::hugging_face, "feed_forward.experts.down_proj", {expert_down}}},
      .read_keys = read_lfm2_keys,
      .write_keys = write_lfm2_keys};

  Architecture moe = dense;
  moe.name = "lfm2moe";
  ModelType& type = moe.model_types.front();
  type.name = "lfm2_moe";
  type.defaults = lfm2_moe_defaults;
  type.renamed_keys.back() = {"first_k_dense_replace", "num_dense_layers"};
  moe.experts = Architecture::Mixture::always;
  moe.read_keys = read_lfm2moe_keys;
  return {dense, moe};
}

}  // namespace plumb

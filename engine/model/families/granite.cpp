// IBM's Granite: a Llama with four scales, and from Granite 4 on with Mamba-2 layers and experts.
#include <algorithm>

#include "model/formats/layer_kinds.h"
#include "model/formats/size_settings.h"
#include "model/formats/ssm_settings.h"

namespace plumb {
namespace {

constexpr std::string_view has_rope_key = "rope.scaling.finetuned";
constexpr std::string_view shared_width_key = "expert_shared_feed_forward_length";

constexpr std::string_view granite_defaults = R"({
  "max_position_embeddings": 2048, "attention_bias": false, "mlp_bias": false})";

constexpr std::string_view granite_hybrid_defaults = R"({
  "max_position_embeddings": 2048, "attention_bias": false, "num_experts": 8,
  "num_experts_per_tok": 2, "shared_expert_intermediate_size": 1024, "linear_num_value_heads": 128,
  "linear_num_key_heads": 1, "linear_key_head_dim": 256, "linear_conv_kernel_dim": 4,
  "mamba_proj_bias": false})";

bool has_only_dense_attention(const Settings& settings) {
  const Json kinds = settings.get("layer_types");
  const auto attends = [](const Json& kind) {
    return kind.text().value_or("").ends_with("attention") && kind.text() != "linear_attention";
  };
  return settings.get("num_local_experts").number() == 0 && kinds.is_array() &&
         std::ranges::all_of(kinds.items(), attends);
}

// Without experts, the shared one is a dense block.
Status read_shared_width(Settings& settings, uint64_t layers, Hyperparameters& keys) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  const std::string_view key = gguf ? shared_width_key : "shared_expert_intermediate_size";
  const uint64_t width = TRY(settings.count_or_zero(key, limits::width));
  if (settings.get(gguf ? "expert_count" : "num_experts").number().value_or(0) != 0) {
    keys.d_shared = width;
    return {};
  }
  keys.dense_layers.assign(layers, true);
  if (width == 0) return {};
  const std::string own = gguf ? std::string(key) : settings.full_name(key);
  settings.restate(own, width);
  settings.rename(gguf ? "feed_forward_length" : "intermediate_size", own);
  return {};
}

Status read_hybrid_config(Settings& settings, const TensorBinder& binder, uint64_t layers,
                          Hyperparameters& keys) {
  if (settings.get("position_embedding_type").text() != "rope")
    keys.unrotated_layers.assign(layers, true);
  if (settings.get("layer_types").is_null())
    settings.restate("layer_types", Json::Array(layers, "mamba"));
  const uint64_t expand = TRY(settings.count("mamba_expand", limits::width, 2));
  if (constexpr std::string_view key = "linear_value_head_dim"; !settings.get(key).number()) {
    settings.restate(key, expand * TRY(settings.count("hidden_size", limits::width)) /
                              TRY(settings.count("linear_num_value_heads", limits::width)));
  }
  settings.skip({"mamba_chunk_size", "normalization_function", "time_step_min", "time_step_max"});
  keys.ssm.layers = TRY(read_layer_kinds(settings, binder, layers, {"ssm_", "mamba.", "mamba"}));
  TRY(read_mamba_sizes(settings, binder, keys.ssm));
  return read_shared_width(settings, layers, keys);
}

Status read_granite_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  const uint64_t layers = TRY(read_layer_count(settings));
  keys.embedding_scale = TRY(settings.scale(gguf ? "embedding_scale" : "embedding_multiplier"));
  keys.residual_scale = TRY(settings.scale(gguf ? "residual_scale" : "residual_multiplier"));
  keys.logit_scale = 1 / TRY(settings.scale(gguf ? "logit_scale" : "logits_scaling"));
  if (!gguf) {
    settings.skip({"attention_multiplier"});
    const bool is_hybrid = settings.get("model_type").text() == "granitemoehybrid";
    return is_hybrid ? read_hybrid_config(settings, binder, layers, keys) : Status();
  }
  if (!TRY(settings.flag(has_rope_key, true))) keys.unrotated_layers.assign(layers, true);
  // A Granite 4 without Mamba-2 layers has their keys all the same.
  settings.skip({"ssm.conv_kernel", "ssm.state_size", "ssm.group_count", "ssm.inner_size",
                 "ssm.time_step_rank", "deepstack_mapping"});
  return read_shared_width(settings, layers, keys);
}

Status read_granite_hybrid_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  TRY(read_granite_keys(settings, binder, keys));
  if (settings.dialect() != Dialect::gguf) return {};
  keys.ssm.layers = TRY(read_layer_kinds(settings, binder, TRY(read_layer_count(settings)),
                                         {"ssm_", "mamba.", "mamba"}));
  return read_mamba_sizes(settings, binder, keys.ssm);
}

Status read_attention_multiplier(const Settings& settings, Hyperparameters& keys) {
  if (settings.dialect() != Dialect::gguf)
    keys.own_score_scale = TRY(settings.scale("attention_multiplier"));
  return {};
}

void write_granite_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  set("embedding_scale", keys.embedding_scale.value_or(1));
  set("residual_scale", keys.residual_scale);
  set("logit_scale", 1 / keys.logit_scale);
  set(has_rope_key, keys.unrotated_layers.empty());
  if (keys.d_shared != 0) set(shared_width_key, keys.d_shared);
}

void write_granite_hybrid_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  write_granite_keys(keys, set);
  write_ssm_sizes(keys.ssm, set);
  write_kv_heads_by_layer(keys, set);
}

}  // namespace

Family granite_family() {
  using enum Role;
  using enum Dialect;
  ModelType hybrid_type{"granitemoehybrid",
                        granite_hybrid_defaults,
                        {{"num_experts", "num_local_experts"},
                         {"layer_types", "layers_block_type"},
                         {"shared_expert_intermediate_size", "shared_intermediate_size"},
                         {"linear_num_key_heads", "mamba_n_groups"},
                         {"linear_num_value_heads", "mamba_n_heads"},
                         {"linear_key_head_dim", "mamba_d_state"},
                         {"linear_value_head_dim", "mamba_d_head"},
                         {"linear_conv_kernel_dim", "mamba_d_conv"}},
                        has_only_dense_attention};
  const Architecture dense{.name = "granite",
                           .model_types = {{"granite", granite_defaults}, hybrid_type},
                           .interleaves_rope_rows = true,
                           .fusions = {{hugging_face, "shared_mlp.input_linear.weight", {gate, up}},
                                       {hugging_face, "shared_mlp.output_linear.weight", {down}}},
                           .read_keys = read_granite_keys,
                           .read_last_keys = read_attention_multiplier,
                           .write_keys = write_granite_keys};

  Architecture hybrid = dense;
  hybrid.name = "granitehybrid";
  hybrid_type.applies = nullptr;
  hybrid.model_types = {hybrid_type};
  hybrid.recurrent = Architecture::Recurrent::mamba;
  hybrid.experts = Architecture::Mixture::may;
  hybrid.renamed_tensors = {{router, "", "block_sparse_moe.router.layer.weight"},
                            {down, "", "shared_mlp.output_linear.weight"},
                            {shared_down, "", "shared_mlp.output_linear.weight"}};
  hybrid.fusions = {
      {hugging_face, "shared_mlp.input_linear.weight", {gate, up}, true},
      {hugging_face, "shared_mlp.input_linear.weight", {shared_gate, shared_up}, true},
      {hugging_face, "block_sparse_moe.input_linear.weight", {expert_gate, expert_up}, true},
      {hugging_face, "block_sparse_moe.output_linear.weight", {expert_down}, true},
      // As transformers 5 has them in memory.
      {hugging_face, "block_sparse_moe.router.weight", {router}},
      {hugging_face, "block_sparse_moe.experts.gate_up_proj", {expert_gate, expert_up}},
      {hugging_face, "block_sparse_moe.experts.down_proj", {expert_down}}};
  hybrid.read_keys = read_granite_hybrid_keys;
  hybrid.write_keys = write_granite_hybrid_keys;
  return {dense, hybrid};
}

}  // namespace plumb

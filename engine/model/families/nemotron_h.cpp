// NVIDIA's Nemotron-H and Nemotron 3. A layer is one block: Mamba-2, attention, dense or experts.
#include <algorithm>

#include "model/formats/layer_kinds.h"
#include "model/formats/prediction_layers.h"
#include "model/formats/router_settings.h"
#include "model/formats/ssm_settings.h"

namespace plumb {
namespace {

constexpr std::string_view plain_epsilon_key = "attention.layer_norm_epsilon";

constexpr std::string_view nemotron_defaults = R"({
  "vocab_size": 131072, "hidden_size": 4096, "intermediate_size": 21504, "num_attention_heads": 32,
  "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
  "attention_bias": false, "mlp_bias": false, "mamba_proj_bias": false, "linear_key_head_dim": 128,
  "linear_num_value_heads": 128, "linear_value_head_dim": 64, "linear_num_key_heads": 8,
  "linear_conv_kernel_dim": 4, "num_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": true,
  "moe_intermediate_size": 7688, "shared_expert_intermediate_size": 7688})";

// A letter for each layer, as in hybrid_override_pattern; ? for a kind that is unknown.
std::string pattern_in_config(const Settings& settings) {
  constexpr std::pair<std::string_view, char> letters[] = {
      {"mamba", 'M'},     {"linear_attention", 'M'},
      {"attention", '*'}, {"full_attention", '*'},
      {"moe", 'E'},       {"mlp", '-'}};
  const Json given = settings.get("hybrid_override_pattern");
  const Json listed = settings.get("layers_block_type");
  if (listed.is_null()) return std::string(given.text().value_or("ME*-"));
  std::string pattern;
  for (const Json& kind : listed.items()) {
    const auto* known = std::ranges::find(letters, kind.text().value_or(""),
                                          &std::pair<std::string_view, char>::first);
    pattern += known != std::end(letters) ? known->second : '?';
  }
  return pattern;
}

bool has_expert_layers(const Settings& settings) {
  return pattern_in_config(settings).find('E') != std::string::npos;
}

Result<std::string> read_nemotron_config(Settings& settings, TensorBinder& binder) {
  std::string pattern = pattern_in_config(settings);
  if (pattern.find_first_not_of("M*E-") != std::string::npos) {
    const bool is_listed = !settings.get("layers_block_type").is_null();
    return settings.unsupported(is_listed ? "layers_block_type" : "hybrid_override_pattern",
                                "a kind of layer other than Mamba-2, attention, dense or experts");
  }
  settings.restate("num_hidden_layers", pattern.size());  // transformers goes by the pattern.
  TRY(settings.count("num_hidden_layers", limits::layers));
  TRY(check_activation(settings, "mamba_hidden_act", Architecture()));
  if (!has_expert_layers(settings)) settings.erase("num_experts");
  binder.alias("model.embeddings.weight", "model.embed_tokens.weight");
  binder.discard_all("model.mtp.");
  // Of training and of kernels, or not read by transformers.
  settings.skip({"time_step_min", "time_step_max", "time_step_floor", "time_step_rank", "expand",
                 "chunk_size", "use_mamba_kernels", "mamba_ssm_cache_dtype", "residual_in_fp32",
                 "moe_shared_expert_overlap", "n_shared_experts", "num_logits_to_keep", "norm_eps",
                 "attention_head_dim", "mtp_hybrid_override_pattern", "mtp_layers_block_type",
                 "rope_theta"});
  settings.erase("partial_rotary_factor");
  return pattern;
}

// Restates a list by layer as the one size that the layers of a kind have.
Status restate_one_size(Settings& settings, std::string_view key, std::span<const uint64_t> sizes,
                        std::string_view pattern, char letter) {
  std::optional<uint64_t> found;
  for (size_t layer = 0; layer < sizes.size(); ++layer) {
    if (pattern[layer] != letter) continue;
    if (found.value_or(sizes[layer]) != sizes[layer])
      return settings.unsupported(key, "sizes that differ among layers of one kind");
    found = sizes[layer];
  }
  settings.restate(key, found.value_or(1));
  return {};
}

Result<std::string> read_nemotron_gguf(Settings& settings, TensorBinder& binder,
                                       Hyperparameters& keys) {
  constexpr std::string_view kv_counts_key = "attention.head_count_kv";
  constexpr std::string_view width_key = "feed_forward_length";
  const uint64_t layers = TRY(skip_prediction_layers(settings, binder, keys));
  const std::vector<uint64_t> kv_heads = TRY(settings.counts(kv_counts_key, layers, limits::width));
  const std::vector<uint64_t> widths = TRY(settings.counts(width_key, layers, limits::width));
  const bool has_experts = TRY(settings.count_or_zero("expert_count", limits::experts)) != 0;
  std::string pattern;
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const bool is_dense = !has_experts || binder.find(layer_prefix(layer, Dialect::gguf) +
                                                      "ffn_up.weight") != nullptr;
    const char of_ffn = is_dense ? '-' : 'E';
    const char of_mixer = kv_heads[layer] != 0 ? '*' : 'M';
    pattern += widths[layer] != 0 ? of_ffn : of_mixer;
  }
  TRY(restate_one_size(settings, kv_counts_key, kv_heads, pattern, '*'));
  TRY(restate_one_size(settings, width_key, widths, pattern, '-'));
  settings.assume(
      Json::Object{{"attention.layer_norm_rms_epsilon", settings.get(plain_epsilon_key)},
                   {"expert_weights_norm", false}});
  settings.erase("rope.dimension_count");  // It has no rope.
  settings.skip({"expert_shared_count"});
  return pattern;
}

Status read_nemotron_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  const std::string pattern = TRY(gguf ? read_nemotron_gguf(settings, binder, keys)
                                       : read_nemotron_config(settings, binder));
  for (const char letter : pattern) {
    keys.ssm.layers.push_back(letter == 'M');
    keys.mixerless_layers.push_back(letter == 'E' || letter == '-');
    keys.dense_layers.push_back(letter != 'E');
  }
  TRY(read_mamba_sizes(settings, binder, keys.ssm));
  TRY(read_routing(settings, Scoring::sigmoid, keys));
  keys.d_latent = TRY(settings.count_or_zero("moe_latent_size", limits::width));
  keys.d_shared = TRY(settings.count_or_zero(
      gguf ? "expert_shared_feed_forward_length" : "shared_expert_intermediate_size",
      limits::width));
  return {};
}

void leave_one_block_a_layer(const Hyperparameters& /*keys*/, ModelConfig& config) {
  for (LayerConfig& layer : config.layers) {
    if (layer.has_mixer()) layer.ffn = NoBlock();
  }
}

void write_nemotron_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  std::vector<uint64_t> widths(keys.layers);
  for (uint64_t layer = 0; layer < keys.layers; ++layer) {
    if (is_set(keys.mixerless_layers, layer))
      widths[layer] = is_set(keys.dense_layers, layer) ? keys.d_ffn : keys.d_expert;
  }
  set.counts("feed_forward_length", widths);
  write_kv_heads_by_layer(keys, set);
  write_ssm_sizes(keys.ssm, set);
  set(plain_epsilon_key, keys.norm_epsilon);
  set("rope.scaling.finetuned", false);
  set.erase("nextn_predict_layers");
  if (keys.experts.count == 0) return;
  write_routing(keys, set);
  set("expert_shared_feed_forward_length", keys.d_shared);
  set("expert_shared_count", uint32_t{1});
  if (keys.d_latent != 0) set("moe_latent_size", keys.d_latent);
}

// A checkpoint calls each kind of block `mixer`.
std::vector<RenamedTensor> nemotron_tensor_names() {
  using enum Role;
  std::vector<RenamedTensor> names = {{output_norm, "", "model.norm_f.weight"},
                                      {attention_norm, "", "norm.weight"},
                                      {ffn_norm, "attn_norm.weight", "norm.weight"},
                                      {query, "", "mixer.q_proj.weight"},
                                      {key, "", "mixer.k_proj.weight"},
                                      {value, "", "mixer.v_proj.weight"},
                                      {attention_output, "", "mixer.o_proj.weight"},
                                      {decay_bias, "", "mixer.dt_bias"},
                                      {decay_rate, "", "mixer.A_log"},
                                      {skip, "", "mixer.D"},
                                      {group_norm, "", "mixer.norm.weight"},
                                      {out_projection, "", "mixer.out_proj.weight"},
                                      {up, "", "mixer.up_proj.weight"},
                                      {down, "", "mixer.down_proj.weight"},
                                      {router, "", "mixer.gate.weight"},
                                      {choice_bias, "", "mixer.gate.e_score_correction_bias"},
                                      {latent_down, "", "mixer.fc1_latent_proj.weight"},
                                      {latent_up, "", "mixer.fc2_latent_proj.weight"},
                                      {expert_up, "", "mixer.experts.{}.up_proj.weight"},
                                      {expert_down, "", "mixer.experts.{}.down_proj.weight"},
                                      {shared_up, "", "mixer.shared_experts.up_proj.weight"},
                                      {shared_down, "", "mixer.shared_experts.down_proj.weight"}};
  for (const Role role : {in_z, in_x, in_b, in_c, in_step})
    names.push_back({role, "", "mixer.in_proj.weight"});
  for (const Role role : {x_filter, b_filter, c_filter})
    names.push_back({role, "", "mixer.conv1d.weight"});
  return names;
}

}  // namespace

Family nemotron_h_family() {
  const Architecture dense{
      .name = "nemotron_h",
      .model_types = {{"nemotron_h",
                       nemotron_defaults,
                       {{"rms_norm_eps", "layer_norm_epsilon"},
                        {"hidden_act", "mlp_hidden_act"},
                        {"num_experts", "n_routed_experts"},
                        {"shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"},
                        {"linear_num_key_heads", "n_groups"},
                        {"linear_num_key_heads", "mamba_n_groups"},
                        {"linear_num_value_heads", "mamba_num_heads"},
                        {"linear_key_head_dim", "ssm_state_size"},
                        {"linear_value_head_dim", "mamba_head_dim"},
                        {"linear_conv_kernel_dim", "conv_kernel"},
                        {"linear_conv_kernel_dim", "mamba_d_conv"},
                        {"mamba_conv_bias", "use_conv_bias"},
                        {"mamba_proj_bias", "use_bias"}},
                       [](const Settings& settings) { return !has_expert_layers(settings); }}},
      .attention = {.rotates = false},
      .recurrent = Architecture::Recurrent::mamba,
      .activation = Activation::relu_squared,
      .interleaves_rope_rows = true,
      .renamed_tensors = nemotron_tensor_names(),
      .fusions = {{Dialect::hugging_face, "mixer.experts.up_proj", {Role::expert_up}},
                  {Dialect::hugging_face, "mixer.experts.down_proj", {Role::expert_down}}},
      .read_keys = read_nemotron_keys,
      .write_keys = write_nemotron_keys,
      .adapt = leave_one_block_a_layer};

  Architecture moe = dense;
  moe.name = "nemotron_h_moe";
  moe.model_types.front().applies = nullptr;
  moe.experts = Architecture::Mixture::always;
  return {dense, moe};
}

}  // namespace plumb

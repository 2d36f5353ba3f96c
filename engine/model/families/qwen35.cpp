// Qwen3.5, Qwen3.6 and Qwen3-Next: three gated DeltaNet layers to one of gated attention.
#include <fmt/core.h>

#include <algorithm>

#include "model/binding.h"

namespace plumb {
namespace {

constexpr std::string_view interval_key = "full_attention_interval";
constexpr std::string_view recurrent_key = "attention.recurrent_layers";
constexpr std::string_view kv_key = "attention.head_count_kv";
constexpr std::string_view tiled_key = "ssm.v_head_reordered";  // ollama's.
constexpr std::string_view shared_size_key = "expert_shared_feed_forward_length";
constexpr std::string_view step_key = "decoder_sparse_step";
constexpr std::string_view dense_list_key = "mlp_only_layers";
constexpr uint64_t usual_interval = 4;

std::string with_qwen35_defaults(std::string_view own) {
  return fmt::format(R"({{{}, "num_attention_heads": 16, "head_dim": 256,
    "max_position_embeddings": 32768, "attention_bias": false, "partial_rotary_factor": 0.25,
    "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
    "linear_num_key_heads": 16, "linear_num_value_heads": 32}})",
                     own);
}

void store_as_qwen35(TensorSpec& spec, const ModelConfig& config) {
  using enum Role;
  const Role role = spec.key.role;
  if (spec.kind == TensorKind::norm && role != delta_norm)
    spec.hugging_face.values = Storage::Values::minus_one;
  if (role == ffn_norm) spec.gguf.name = "post_attention_norm.weight";
  constexpr Role of_value_heads[] = {delta_value,  delta_gate, delta_beta, delta_alpha,
                                     value_filter, decay_rate, decay_bias};
  const auto* delta = config.layers[spec.key.layer].block<DeltaNetConfig>();
  if (delta != nullptr && delta->tiled_output && std::ranges::count(of_value_heads, role) != 0)
    spec.gguf.rows = delta->tiling(spec.rows / delta->value_heads);
}

// Which layers are recurrent, and the key that says so.
struct LayerKinds {
  std::vector<bool> recurrent;
  std::string_view key;
};

Result<LayerKinds> kinds_by_interval(const Settings& settings, uint64_t layers) {
  const uint64_t interval = TRY(settings.count(interval_key, UINT32_MAX, usual_interval));
  return LayerKinds{layer_pattern(layers, interval), interval_key};
}

Result<LayerKinds> kinds_in_config(Settings& settings, uint64_t layers) {
  const Json listed = settings.get("layer_types");
  if (listed.is_null()) return kinds_by_interval(settings, layers);
  LayerKinds kinds{{}, "layer_types"};
  for (const Json& kind : listed.items()) {
    kinds.recurrent.push_back(kind.text() == "linear_attention");
    if (!kinds.recurrent.back() && kind.text() != "full_attention")
      return settings.unsupported(kinds.key, "a kind of layer other than full or linear attention");
  }
  return kinds;
}

// ollama lists the KV heads of each layer, with 0 for a recurrent one.
Result<LayerKinds> kinds_in_gguf(Settings& settings, uint64_t layers) {
  LayerKinds by_heads{{}, kv_key};
  std::vector<Json> counts;
  const Json kv_heads = settings.get(kv_key);
  for (const Json& count : kv_heads.items()) {
    by_heads.recurrent.push_back(count.number() == 0);
    if (count.number() != 0 && (counts.empty() || counts.back().number() != count.number()))
      counts.push_back(count);
  }
  if (counts.size() == 1) settings.restate(kv_key, counts.front());
  const Json listed = settings.get(recurrent_key);
  if (listed.is_null()) return counts.size() == 1 ? by_heads : kinds_by_interval(settings, layers);
  const auto is_set = [](const Json& flag) { return flag.boolean().value_or(flag.number() != 0); };
  if (!listed.is_array()) return LayerKinds{std::vector(layers, is_set(listed)), recurrent_key};
  LayerKinds kinds{{}, recurrent_key};
  for (const Json& flag : listed.items()) kinds.recurrent.push_back(is_set(flag));
  return kinds;
}

Json as_value_of(std::string_view key, const std::vector<bool>& recurrent, const Json& kv_heads) {
  if (key == interval_key) return period_of(recurrent).value();
  Json::Array items;
  for (const bool is_recurrent : recurrent) {
    if (key == kv_key) {
      items.push_back(is_recurrent ? Json(0) : kv_heads);
    } else if (key == recurrent_key) {
      items.emplace_back(is_recurrent);
    } else {
      items.emplace_back(is_recurrent ? "linear_attention" : "full_attention");
    }
  }
  return items;
}

Finding wrong_layer_kinds(const Settings& settings, std::string_view key,
                          const std::vector<bool>& shown, uint64_t layer) {
  // If no interval fits, it is the list that is missing.
  if (key == interval_key && !period_of(shown))
    key = settings.dialect() == Dialect::gguf ? recurrent_key : "layer_types";
  Finding finding = settings.bad(
      key,
      fmt::format("{} layer {}, whose tensors are those of {}",
                  settings.get(key).is_null() ? "is missing, and is needed for" : "does not fit",
                  layer, shown[layer] ? "a recurrent layer" : "attention"));
  finding.add_evidence("layer", layer);
  finding.add_evidence("implied_value", as_value_of(key, shown, settings.get(kv_key)));
  return finding;
}

// The tensors show each layer's kind. If the key says otherwise, that is one finding.
Result<std::vector<bool>> read_layer_kinds(Settings& settings, const TensorBinder& binder,
                                           uint64_t layers) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  settings.skip({interval_key});
  const LayerKinds said = TRY((gguf ? kinds_in_gguf : kinds_in_config)(settings, layers));
  std::vector<bool> shown = said.recurrent;
  shown.resize(layers);
  std::optional<uint64_t> first_wrong;
  uint64_t present = 0;
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const std::string prefix = layer_prefix(layer, settings.dialect());
    const bool recurs = binder.has_prefix(prefix + (gguf ? "ssm_" : "linear_attn."));
    if (recurs == binder.has_prefix(prefix + (gguf ? "attn_output." : "self_attn."))) continue;
    if (layer >= said.recurrent.size() || shown[layer] != recurs)
      first_wrong = first_wrong.value_or(layer);
    shown[layer] = recurs;
    present = layer + 1;
  }
  if (first_wrong) {
    settings.note(wrong_layer_kinds(settings, said.key, {shown.begin(), shown.begin() + present},
                                    *first_wrong));
  }
  settings.erase("layer_types");
  return shown;
}

// `block_count` includes the layers that predict further tokens, which a plain pass skips. A copy
// may have been stripped of them. Returns the number of the others.
Result<uint64_t> skip_prediction_layers(Settings& settings, TensorBinder& binder,
                                        Hyperparameters& keys) {
  constexpr std::string_view key = "nextn_predict_layers";
  const uint64_t all = TRY(settings.count("block_count", limits::layers));
  uint64_t skipped = TRY(settings.count_or_zero(key, limits::layers));
  if (skipped >= all) return settings.bad(key, "leaves no layer for the model itself");
  const auto prefix = [](uint64_t layer) { return layer_prefix(layer, Dialect::gguf); };
  const bool has_last_layer = binder.has_prefix(prefix(all - 1));
  const bool has_more = binder.has_prefix(prefix(all));
  uint64_t found = 0;
  for (uint64_t layer = 0; layer < limits::layers; ++layer) {
    if (!binder.has_prefix(prefix(layer) + "nextn.")) continue;
    binder.discard_all(prefix(layer));
    ++found;
  }
  if (found != 0 && !binder.has_prefix("blk.")) {
    return failure(Code::missing_tensor, "the file has only a model's prediction layers",
                   settings.evidence(key), "give the model's main file");
  }
  // Otherwise it is `block_count` that is wrong, which binding shows.
  if (has_last_layer && !has_more && found != skipped && found < all) {
    Finding finding = settings.bad(key, "is not the number of prediction layers that there are");
    finding.add_evidence("implied_value", found);
    settings.note(finding);
    skipped = found;
  }
  keys.prediction_layers = skipped;
  settings.restate("block_count", all - skipped);
  return all - skipped;
}

// An axis of the first tensor that has this name in its layer; 0 if there is none.
uint64_t axis_in_gguf(const TensorBinder& binder, uint64_t layers, std::string_view name,
                      size_t axis) {
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const StoredTensor* tensor =
        binder.find(layer_prefix(layer, Dialect::gguf) + std::string(name));
    if (tensor != nullptr) return axis < tensor->sizes.size() ? tensor->sizes[axis] : 0;
  }
  return 0;
}

// A key that is missing or no count is reported with the value that the tensors show, if they do.
Result<uint64_t> count_or_shown(const Settings& settings, std::string_view key, uint64_t shown) {
  Result<uint64_t> count = settings.count(key, limits::width);
  if (count.ok() || shown == 0 || shown > limits::width) return count;
  Finding finding = count.finding();
  finding.message += fmt::format("; the tensors call for {}", shown);
  finding.add_evidence("implied_value", shown);
  settings.note(finding);
  return shown;
}

Status read_ssm_sizes(const Settings& settings, const TensorBinder& binder, DeltaNetSizes& delta) {
  const auto axis = [&](std::string_view name, size_t index) {
    return axis_in_gguf(binder, delta.layers.size(), name, index);
  };
  delta.value_heads = TRY(count_or_shown(settings, "ssm.time_step_rank", axis("ssm_a", 0)));
  const uint64_t value_width = axis("ssm_out.weight", 0);
  delta.value_width = TRY(count_or_shown(settings, "ssm.inner_size", value_width));
  delta.conv_kernel =
      TRY(count_or_shown(settings, "ssm.conv_kernel", axis("ssm_conv1d.weight", 0)));
  // The convolution's other channels are the queries and the keys.
  const uint64_t channels = axis("ssm_conv1d.weight", 1);
  const uint64_t key_width = (channels - std::min(channels, value_width)) / 2;
  const uint64_t key_heads = settings.get("ssm.group_count").count().value_or(0);
  delta.key_size =
      TRY(count_or_shown(settings, "ssm.state_size",
                         key_heads != 0 ? key_width / key_heads : axis("ssm_norm.weight", 0)));
  delta.key_heads = TRY(count_or_shown(settings, "ssm.group_count", key_width / delta.key_size));
  return {};
}

// Mends the common keys that are missing or no count, for the readers that come later.
void restate_sizes_shown(Settings& settings, const TensorBinder& binder, uint64_t layers) {
  const auto axis = [&](std::string_view name, size_t index) {
    return axis_in_gguf(binder, layers, name, index);
  };
  const uint64_t head_size = axis("attn_q_norm.weight", 0);
  const std::pair<std::string_view, uint64_t> sizes[] = {
      {"embedding_length", axis("attn_norm.weight", 0)},
      {"attention.head_count", head_size != 0 ? axis("attn_output.weight", 0) / head_size : 0},
      {"feed_forward_length", axis("ffn_down.weight", 0)},
      {"expert_count", axis("ffn_gate_inp.weight", 1)},
      {"expert_feed_forward_length", axis("ffn_down_exps.weight", 0)},
      {shared_size_key, axis("ffn_down_shexp.weight", 0)}};
  for (const auto& [key, shown] : sizes) {
    if (shown == 0) continue;
    // Without a key of their own, experts have the size of a dense layer.
    const bool is_as_dense = key.ends_with("_feed_forward_length") && settings.get(key).is_null() &&
                             settings.get("feed_forward_length").count() == shown;
    const Result<uint64_t> count = is_as_dense ? shown : count_or_shown(settings, key, shown);
    if (count.ok()) settings.restate(key, *count);
  }
}

Status read_qwen35_gguf(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  const uint64_t layers = TRY(skip_prediction_layers(settings, binder, keys));
  // ollama keeps the vision tower and the prediction layer in the file, and has keys for them.
  for (const char* prefix : {"v.", "mm.", "mtp.", "output_extra."}) binder.discard_all(prefix);
  settings.skip({"image_token_id", "vision_start_token_id", "vision_end_token_id", "mrope_sections",
                 "rope.mrope_interleaved"});
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const std::string bare = layer_prefix(layer, Dialect::gguf) + "ssm_dt";
    binder.alias(bare, bare + ".bias");
  }
  DeltaNetSizes& delta = keys.delta;
  delta.layers = TRY(read_layer_kinds(settings, binder, layers));
  TRY(read_ssm_sizes(settings, binder, delta));
  restate_sizes_shown(settings, binder, layers);
  // Qwen3-Next's heads are never tiled. ollama files it under qwen35moe, and only `ssm_ba` tells.
  const auto first =
      std::find(delta.layers.begin(), delta.layers.end(), true) - delta.layers.begin();
  const bool is_next = binder.find(layer_prefix(first, Dialect::gguf) + "ssm_ba.weight") != nullptr;
  delta.tiled = TRY(settings.flag(tiled_key, !is_next));
  return {};
}

Status read_qwen35_config(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  for (const char* prefix : {"model.visual.", "model.mtp."}) binder.discard_all(prefix);
  settings.skip({"mtp_num_hidden_layers", "mtp_use_dedicated_embeddings"});
  if (settings.get(dense_list_key).items().empty()) settings.erase(dense_list_key);
  settings.skip({"attn_output_gate"});  // The query matrix has to have the gate's rows.
  if (const Json gate = settings.get("output_gate_type");
      !gate.is_null() && gate.text() != "swish" && gate.text() != "silu") {
    return settings.unsupported("output_gate_type",
                                "another gate than SiLU in its recurrent layers");
  }
  DeltaNetSizes& delta = keys.delta;
  const uint64_t layers = TRY(settings.count("num_hidden_layers", limits::layers));
  delta.layers = TRY(read_layer_kinds(settings, binder, layers));
  delta.key_heads = TRY(settings.count("linear_num_key_heads", limits::width));
  delta.value_heads = TRY(settings.count("linear_num_value_heads", limits::width));
  delta.key_size = TRY(settings.count("linear_key_head_dim", limits::width));
  delta.value_size = TRY(settings.count("linear_value_head_dim", limits::state_size));
  delta.conv_kernel = TRY(settings.count("linear_conv_kernel_dim", limits::width));
  delta.tiled = true;  // As in GGUF, so that both formats give the same bits.
  return {};
}

Status read_qwen35_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  return (gguf ? read_qwen35_gguf : read_qwen35_config)(settings, binder, keys);
}

Status read_shared_expert(const Settings& settings, Hyperparameters& keys) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  const std::string_view key = gguf ? shared_size_key : "shared_expert_intermediate_size";
  keys.d_shared = TRY(settings.count(key, limits::width));
  return {};
}

// Which layers of a Qwen3-Next folder are dense, if every `step`th one has experts.
std::vector<bool> dense_in_config(const Settings& settings, uint64_t layers, uint64_t step) {
  std::vector<bool> dense = layer_pattern(layers, step);
  const Json listed = settings.get(dense_list_key);
  for (const Json& layer : listed.items()) {
    if (const uint64_t index = layer.count().value_or(layers); index < layers) dense[index] = true;
  }
  return dense;
}

// The key to change for these layers to be dense, and its value. `experts` is the routers' count.
std::pair<std::string_view, Json> key_for_dense(const Settings& settings,
                                                const std::vector<bool>& dense, uint64_t experts) {
  if (settings.get("num_experts").number() == 0) return {"num_experts", experts};
  for (uint64_t step = 1; step <= dense.size(); ++step) {
    if (dense_in_config(settings, dense.size(), step) == dense) return {step_key, step};
  }
  Json::Array listed;
  for (uint64_t layer = 0; layer < dense.size(); ++layer) {
    if (dense[layer]) listed.emplace_back(layer);
  }
  return {dense_list_key, listed};
}

// GGUF has no key for this, so there the tensors alone say.
Result<std::vector<bool>> read_dense_layers(Settings& settings, const TensorBinder& binder,
                                            uint64_t layers) {
  std::vector<bool> dense(layers);
  if (settings.dialect() == Dialect::gguf) {
    for (uint64_t layer = 0; layer < layers; ++layer)
      dense[layer] = binder.find(layer_prefix(layer, Dialect::gguf) + "ffn_gate.weight") != nullptr;
    return dense;
  }
  const uint64_t step = TRY(settings.count(step_key, UINT32_MAX, 1));
  const std::vector<bool> said =
      dense_in_config(settings, layers, settings.get("num_experts").number() == 0 ? 0 : step);
  uint64_t experts = 0;
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const std::string prefix = layer_prefix(layer, Dialect::hugging_face);
    const StoredTensor* router = binder.find(prefix + "mlp.gate.weight");
    const bool is_dense = binder.has_prefix(prefix + "mlp.gate_proj.");
    dense[layer] = is_dense == (router == nullptr) ? is_dense : said[layer];
    if (router != nullptr && !router->sizes.empty()) experts = router->sizes.back();
  }
  if (dense == said) return dense;
  const auto [key, implied] = key_for_dense(settings, dense, experts);
  Finding finding = settings.bad(key, "does not fit the layers that have experts");
  finding.add_evidence("implied_value", implied);
  settings.note(finding);
  settings.restate(key, implied);
  return dense;
}

Status read_qwen35moe_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  TRY(read_qwen35_keys(settings, binder, keys));
  // transformers ignores these for this type.
  settings.skip({step_key, dense_list_key});
  return read_shared_expert(settings, keys);
}

Status read_qwen3next_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  TRY(read_qwen35_keys(settings, binder, keys));
  keys.delta.tiled = false;
  const uint64_t layers = keys.delta.layers.size();
  keys.dense_layers = TRY(read_dense_layers(settings, binder, layers));
  if (std::ranges::count(keys.dense_layers, true) == 0) keys.dense_layers.clear();
  return keys.dense_layers == std::vector(layers, true) ? Status()
                                                        : read_shared_expert(settings, keys);
}

// llama.cpp requires the sections of M-RoPE, which change nothing for text.
Value mrope_sections(uint64_t pairs) {
  const auto third = static_cast<int32_t>(pairs / 3);
  const int32_t sections[] = {third + int32_t{pairs % 3 > 0}, third + int32_t{pairs % 3 > 1}, third,
                              0};
  return {ValueType::i32, true,
          std::string(reinterpret_cast<const char*>(sections), sizeof(sections))};
}

void write_qwen3next_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  // The keys are required even if no layer is recurrent.
  const DeltaNetSizes unused{1, 1, 1, 1, 0, 1, true, std::vector(keys.layers, false)};
  const DeltaNetSizes& delta = keys.delta.layers.empty() ? unused : keys.delta;
  set("ssm.group_count", delta.key_heads);
  set("ssm.time_step_rank", delta.value_heads);
  set("ssm.state_size", delta.key_size);
  set("ssm.inner_size", delta.value_width);
  set("ssm.conv_kernel", delta.conv_kernel);
  const std::optional<uint64_t> interval = period_of(delta.layers);
  set(interval_key, interval.value_or(usual_interval));
  if (interval) {
    set.erase(recurrent_key);
  } else {
    set(recurrent_key,
        Value{ValueType::boolean, true, std::string(delta.layers.begin(), delta.layers.end())});
  }
  set.erase("nextn_predict_layers");
  if (keys.d_shared != 0) set(shared_size_key, keys.d_shared);
}

void write_qwen35_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  write_qwen3next_keys(keys, set);
  if (!keys.delta.layers.empty() && !keys.delta.tiled) set(tiled_key, false);
  constexpr std::string_view sections_key = "rope.dimension_sections";
  if (set.items_of(sections_key) != 4) set(sections_key, mrope_sections(keys.rope_pairs()));
}

}  // namespace

Family qwen35_family() {
  using enum Role;
  using enum Dialect;
  const std::vector<Role> projections = {delta_query, delta_key, delta_value, delta_gate};
  static const std::string dense_defaults = with_qwen35_defaults(R"(
    "vocab_size": 248320, "hidden_size": 4096, "intermediate_size": 12288,
    "num_hidden_layers": 32, "num_key_value_heads": 4)");
  const Architecture dense{
      .name = "qwen35",
      .model_types = {{"qwen3_5_text", dense_defaults}, {"qwen3_5", dense_defaults}},
      .attention = {.head_norms = true, .output_gate = true},
      .may_rotate_in_part = true,
      .store = store_as_qwen35,
      .fusions = {{gguf, "attn_qkv_gate.weight", projections},
                  {gguf, "ssm_beta_alpha.weight", {delta_beta, delta_alpha}}},
      .read_keys = read_qwen35_keys,
      .write_keys = write_qwen35_keys};

  static const std::string moe_defaults = with_qwen35_defaults(R"(
    "vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40, "num_key_value_heads": 2,
    "num_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 512,
    "shared_expert_intermediate_size": 512)");
  Architecture moe = dense;
  moe.name = "qwen35moe";
  moe.model_types = {{"qwen3_5_moe_text", moe_defaults}, {"qwen3_5_moe", moe_defaults}};
  moe.experts = Architecture::Mixture::always;
  moe.read_keys = read_qwen35moe_keys;
  moe.fusions.push_back({gguf, "ssm_ba.weight", {delta_beta, delta_alpha}, false, true});

  static const std::string next_defaults = with_qwen35_defaults(R"(
    "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 48,
    "num_key_value_heads": 2, "num_experts": 512, "num_experts_per_tok": 10,
    "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512, "norm_topk_prob": true)");
  Architecture next = dense;
  next.name = "qwen3next";
  next.model_types = {{"qwen3_next", next_defaults}};
  next.experts = Architecture::Mixture::may;
  next.fusions = {
      {gguf, "ssm_in.weight", projections, false, true},
      {gguf, "ssm_ba.weight", {delta_beta, delta_alpha}, true, true},
      {hugging_face, "linear_attn.in_proj_qkvz.weight", projections, true, true},
      {hugging_face, "linear_attn.in_proj_ba.weight", {delta_beta, delta_alpha}, true, true}};
  next.read_keys = read_qwen3next_keys;
  next.write_keys = write_qwen3next_keys;
  return {dense, moe, next};
}

}  // namespace plumb

// DeepSeek V2, V3 and R1, GLM-4.7-Flash and Kimi K2: latent attention, and experts in groups.
#include <fmt/core.h>

#include <algorithm>

#include "model/formats/prediction_layers.h"
#include "model/formats/rope_settings.h"
#include "model/formats/router_settings.h"
#include "model/stored_views.h"

namespace plumb {
namespace {

constexpr std::string_view query_rank_key = "attention.q_lora_rank";
constexpr std::string_view kv_rank_key = "attention.kv_lora_rank";
constexpr std::string_view query_size_key = "attention.key_length_mla";
constexpr std::string_view value_size_key = "attention.value_length_mla";
constexpr std::string_view log_multiplier_key = "rope.scaling.yarn_log_multiplier";

std::string with_deepseek_defaults(std::string_view own) {
  return fmt::format(R"({{{}, "kv_lora_rank": 512, "head_dim": 64, "attention_bias": false}})",
                     own);
}

// Each head's key rows and then its value rows, as checkpoints and old GGUF files have them.
Status split_kv_up(const Settings& settings, TensorBinder& binder, uint64_t layers,
                   uint64_t plain_size, uint64_t value_size) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  const StoredViews views;
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const auto name = [&](const char* part) {
      return layer_prefix(layer, settings.dialect()) +
             fmt::format(fmt::runtime(gguf ? "attn_{}_b.weight" : "self_attn.{}_b_proj.weight"),
                         part);
    };
    const StoredTensor* joined = binder.find(name("kv"));
    if (joined == nullptr && !gguf && binder.has_prefix(layer_prefix(layer, settings.dialect())))
      return binder.missing(name("kv"));
    if (joined == nullptr) continue;
    binder.discard(name("kv"));
    if (binder.find(name("k")) != nullptr) continue;  // ik_llama.cpp's files have both forms.
    const uint64_t of_a_head = plain_size + value_size;
    const uint64_t rows = joined->sizes.size() == 2 ? joined->sizes[1] : 0;
    if (rows == 0 || rows % of_a_head != 0) {
      const uint64_t heads =
          TRY(settings.count(gguf ? "attention.head_count" : "num_attention_heads", limits::width));
      const uint64_t rank = TRY(settings.count(gguf ? kv_rank_key : "kv_lora_rank", limits::width));
      return wrong_shape(*joined, std::vector{rank, heads * of_a_head});
    }
    binder.provide(name("k"), TRY(views.transposed(*joined, rows / of_a_head, {0, plain_size})));
    binder.provide(name("v"),
                   TRY(views.rows_of_each(*joined, rows / of_a_head, {plain_size, of_a_head})));
  }
  return {};
}

// Older converters left the groups out. Only DeepSeek's large models have these sizes.
void warn_of_lost_groups(const Settings& settings) {
  constexpr std::string_view key = "expert_group_count";
  const uint64_t experts = settings.get("expert_count").count().value_or(0);
  if (!settings.get(key).is_null() || (experts != 160 && experts != 256) ||
      settings.get("attention.head_count").count() != 128U) {
    return;
  }
  settings.note(warning(Code::bad_metadata,
                        fmt::format("{} is missing, so experts are chosen among all, as llama.cpp "
                                    "does; DeepSeek's published models choose them in groups",
                                    settings.full_name(key)),
                        settings.evidence(key), "convert the model again to get its own routing"));
}

// The common keys describe the cache. They are restated, so that a head is its part for rope.
Status read_deepseek_gguf(Settings& settings, TensorBinder& binder, uint64_t layers,
                          Hyperparameters& keys) {
  LatentSizes& latent = keys.latent;
  if (settings.get(query_size_key).is_null() || settings.get(query_size_key).number() == 0) {
    settings.rename(query_size_key, "attention.key_length");
    settings.rename(value_size_key, "attention.value_length");
  }
  latent.query_rank = TRY(settings.count_or_zero(query_rank_key, limits::width));
  latent.kv_rank = TRY(settings.count(kv_rank_key, limits::width));
  latent.query_size = TRY(settings.count(query_size_key, limits::width));
  latent.value_size = TRY(settings.count(value_size_key, limits::width));
  latent.yarn_log_multiplier = TRY(settings.scale(log_multiplier_key, 0));
  settings.erase("attention.key_length");
  settings.erase("attention.value_length");
  settings.rename("attention.key_length", "rope.dimension_count");
  const uint64_t rope_size = TRY(settings.count("attention.key_length", limits::width));
  if (latent.query_size <= rope_size)
    return settings.bad(query_size_key, "leaves no part without rope");
  TRY(split_kv_up(settings, binder, layers, latent.query_size - rope_size, latent.value_size));
  warn_of_lost_groups(settings);
  // Only sigmoid routers have this bias.
  const bool is_biased = binder.has_in_a_layer("exp_probs_b.bias", layers, Dialect::gguf);
  return read_deepseek_mixture(settings, is_biased ? Scoring::sigmoid : Scoring::softmax, layers,
                               keys);
}

// GLM lists the kinds of its layers.
Status restate_dense_layers(Settings& settings) {
  constexpr std::string_view key = "mlp_layer_types";
  const Json listed = settings.get(key);
  const auto is_dense = [](const Json& kind) { return kind.text() == "dense"; };
  if (!std::ranges::is_partitioned(listed.items(), is_dense))
    return settings.unsupported(key, "dense layers between those with experts");
  if (listed.is_array())
    settings.restate("first_k_dense_replace", std::ranges::count_if(listed.items(), is_dense));
  return {};
}

Status read_deepseek_config(Settings& settings, TensorBinder& binder, uint64_t layers,
                            Hyperparameters& keys) {
  LatentSizes& latent = keys.latent;
  latent.query_rank = TRY(settings.count_or_zero("q_lora_rank", limits::width));
  latent.kv_rank = TRY(settings.count("kv_lora_rank", limits::width));
  latent.plain_size = TRY(settings.count("qk_nope_head_dim", limits::width));
  latent.value_size = TRY(settings.count("v_head_dim", limits::width));
  latent.yarn_log_multiplier = static_cast<float>(
      0.1 * TRY(settings.real(hugging_face_rope_key(settings, "mscale_all_dim"), 0, 0)));
  settings.skip({"qk_head_dim"});
  if (!TRY(settings.flag("rope_interleave", true)))
    return settings.unsupported("rope_interleave", "latent attention with rope on halves");
  TRY(split_kv_up(settings, binder, layers, latent.plain_size, latent.value_size));
  TRY(restate_dense_layers(settings));

  const bool is_v2 = settings.get("model_type").text() == "deepseek_v2";
  if (is_v2) settings.restate("norm_topk_prob", false);  // transformers never does.
  if (is_v2 && settings.get("topk_method").text() != "group_limited_greedy")
    settings.restate("n_group", 1);
  return read_deepseek_mixture(settings, is_v2 ? Scoring::softmax : Scoring::sigmoid, layers, keys);
}

Status read_deepseek_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  const uint64_t layers = TRY(skip_prediction_layers(settings, binder, keys));
  const bool gguf = settings.dialect() == Dialect::gguf;
  return (gguf ? read_deepseek_gguf : read_deepseek_config)(settings, binder, layers, keys);
}

// With a multiplier, YaRN's gain goes to the scores, and not to the cosines and sines.
float implied_rope_gain(const Hyperparameters& keys) {
  const bool moves_gain = keys.rope.yarn && keys.latent.yarn_log_multiplier != 0;
  return moves_gain ? static_cast<float>(1 / yarn_gain(keys.rope.factor)) : 1;
}

Status move_yarn_gain(const Settings& settings, Hyperparameters& keys) {
  if (settings.dialect() == Dialect::gguf) keys.rope.gain *= implied_rope_gain(keys);
  return {};
}

void write_deepseek_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  const LatentSizes& latent = keys.latent;
  set("attention.head_count_kv", uint32_t{1});
  set("attention.key_length", latent.kv_rank + keys.head_size);
  set("attention.value_length", latent.kv_rank);
  set(query_rank_key, latent.query_rank);  // llama.cpp needs it even if it is 0.
  set(kv_rank_key, latent.kv_rank);
  set(query_size_key,
      latent.query_size != 0 ? latent.query_size : latent.plain_size + keys.head_size);
  set(value_size_key, latent.value_size);
  if (latent.yarn_log_multiplier != 0) set(log_multiplier_key, latent.yarn_log_multiplier);
  set.erase("rope.scaling.attn_factor");
  if (keys.rope.gain != implied_rope_gain(keys))
    set("rope.scaling.attn_factor", keys.rope.gain / implied_rope_gain(keys));
  write_deepseek_mixture(keys, set);
}

}  // namespace

Family deepseek2_family() {
  static const std::string v2 = with_deepseek_defaults(R"(
    "vocab_size": 102400, "max_position_embeddings": 2048, "q_lora_rank": 1536,
    "qk_nope_head_dim": 128, "v_head_dim": 128, "num_experts": 64, "n_shared_experts": 2,
    "moe_intermediate_size": 1407, "mlp_bias": false)");
  static const std::string v3 = with_deepseek_defaults(R"(
    "vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432, "num_hidden_layers": 61,
    "num_attention_heads": 128, "max_position_embeddings": 4096, "q_lora_rank": 1536,
    "qk_nope_head_dim": 128, "v_head_dim": 128, "num_experts": 256, "num_experts_per_tok": 8,
    "n_shared_experts": 1, "moe_intermediate_size": 2048, "routed_scaling_factor": 2.5,
    "n_group": 8, "topk_group": 4, "first_k_dense_replace": 3, "norm_topk_prob": true)");
  static const std::string glm = with_deepseek_defaults(R"(
    "vocab_size": 154880, "hidden_size": 2048, "intermediate_size": 10240, "num_hidden_layers": 47,
    "num_attention_heads": 20, "max_position_embeddings": 202752, "rms_norm_eps": 1e-5,
    "q_lora_rank": 768, "qk_nope_head_dim": 192, "v_head_dim": 256, "num_experts": 64,
    "num_experts_per_tok": 4, "n_shared_experts": 1, "moe_intermediate_size": 1536,
    "routed_scaling_factor": 1.8, "first_k_dense_replace": 1, "norm_topk_prob": true)");
  const decltype(ModelType::renamed_keys) renamed = {{"num_experts", "n_routed_experts"},
                                                     {"head_dim", "qk_rope_head_dim"}};
  return {{.name = "deepseek2",
           .model_types = {{"deepseek_v2", v2, renamed},
                           {"deepseek_v3", v3, renamed},
                           {"kimi_k2", v3, renamed},
                           {"kimi_k25", v3, renamed},
                           {"glm4_moe_lite", glm, renamed}},
           .experts = Architecture::Mixture::may,
           .read_keys = read_deepseek_keys,
           .read_last_keys = move_yarn_gain,
           .write_keys = write_deepseek_keys}};
}

}  // namespace plumb

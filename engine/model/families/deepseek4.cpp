// DeepSeek V4: residual streams mixed by Sinkhorn steps, a window with compressed keys, and first
// layers whose experts go by the token's id.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "model/formats/prediction_layers.h"
#include "model/formats/rope_settings.h"
#include "model/formats/router_settings.h"
#include "model/formats/sparse_settings.h"

namespace plumb {
namespace {

constexpr DialectKey low_query_key{"attention.q_lora_rank", "q_lora_rank"};
constexpr DialectKey output_groups_key{"attention.output_group_count", "o_groups"};
constexpr DialectKey output_rank_key{"attention.output_lora_rank", "o_lora_rank"};
constexpr DialectKey local_window_key{"attention.sliding_window", "sliding_window"};
constexpr DialectKey sinkhorn_steps_key{"hyper_connection.sinkhorn_iterations",
                                        "hc_sinkhorn_iters"};
constexpr DialectKey sinkhorn_epsilon_key{"hyper_connection.epsilon", "hc_eps"};
constexpr DialectKey hashed_layers_key{"hash_layer_count", "num_hash_layers"};
constexpr DialectKey shared_experts_key{"expert_shared_count", "n_shared_experts"};
constexpr DialectKey gate_limit_key{"swiglu_clamp_exp", "swiglu_limit"};
constexpr DialectKey plain_base_key{"rope.freq_base", "rope_theta"};
constexpr DialectKey compressed_base_key{"attention.compress_rope_freq_base",
                                         "compress_rope_theta"};
constexpr std::string_view shared_gate_limit_key = "swiglu_clamp_shexp";
constexpr std::string_view window_base_key = "window_rope_base";  // Stands for plain_base_key.
// To llama.cpp, the layers with blocks of this size have an indexer. Our key says otherwise.
constexpr uint64_t usual_indexed_block = 4;
constexpr std::string_view indexed_layers_key = "attention.indexer.layers";

// Integers as F32. One that is no exact float becomes -1, which names nothing.
class IdsAsFloats final : public ByteSource {
 public:
  explicit IdsAsFloats(StoredTensor stored)
      : stored_(std::move(stored)), item_bytes_(stored_.type_name == "I64" ? 8 : 4) {}

  std::string name() const override { return stored_.source->name(); }
  uint64_t size() const override { return stored_.bytes.size() / item_bytes_ * sizeof(float); }
  bool is_remote() const override { return stored_.source->is_remote(); }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    const uint64_t first = offset / sizeof(float);
    std::vector<float> values(divide_up(offset + out.size(), sizeof(float)) - first);
    std::vector<std::byte> items(values.size() * item_bytes_);
    TRY(stored_.source->read_at(stored_.bytes.begin + first * item_bytes_, items));
    for (size_t i = 0; i < values.size(); ++i) {
      uint64_t id = 0;
      std::memcpy(&id, &items[i * item_bytes_], item_bytes_);
      values[i] = id < 1 << 24 ? static_cast<float>(id) : -1;
    }
    std::ranges::copy(std::as_bytes(std::span(values)).subspan(offset % sizeof(float), out.size()),
                      out.begin());
    return {};
  }

 private:
  StoredTensor stored_;
  size_t item_bytes_;
};

Status present_expert_ids(TensorBinder& binder, const std::string& name) {
  const StoredTensor* stored = binder.find(name);
  if (stored == nullptr || stored->faulty) return {};
  if (stored->type_name != "I32" && stored->type_name != "I64") return unrunnable_type(*stored);
  const TensorType& type = tensor_type(TypeId::f32);
  const auto source = std::make_shared<IdsAsFloats>(*stored);
  binder.discard(name);
  binder.provide(name, {stored->name,
                        std::string(type.name),
                        &type,
                        stored->sizes,
                        source,
                        {0, source->size()},
                        type.id});
  return {};
}

Status adopt_deepseek4_tensors(const Settings& settings, TensorBinder& binder, uint64_t layers,
                               uint64_t hashed_layers) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  for (uint64_t layer = 0; layer < layers; ++layer) {
    const std::string prefix = layer_prefix(layer, settings.dialect());
    binder.discard(prefix + (gguf ? "exp_probs_b_vl.bias" : "ffn.gate.bias_vl"));  // For images.
    binder.alias(prefix + "attn.norm.weight",
                 prefix + "attn.kv_norm.weight");  // As transformers saves it.
    if (layer >= hashed_layers) continue;
    binder.discard(prefix + "ffn.gate.bias");
    TRY(present_expert_ids(binder,
                           prefix + (gguf ? "ffn_gate_tid2eid.weight" : "ffn.gate.tid2eid")));
  }
  if (gguf) return {};
  for (const char* prefix : {"model.vision.", "model.aligner.", "model.image_"})
    binder.discard_all(prefix);
  for (const char* part : {"fn", "base", "scale"})
    binder.alias(fmt::format("model.hc_head.hc_{}", part), fmt::format("model.hc_head_{}", part));
  const std::string embedding = outer_spec(Role::embedding).name(Dialect::hugging_face);
  const std::string output = outer_spec(Role::output).name(Dialect::hugging_face);
  binder.alias("model.embed.weight", embedding);
  binder.alias("model.head.weight", output);
  if (TRY(settings.flag("tie_word_embeddings", false))) return {};
  if (binder.find(embedding) == nullptr) return binder.missing("embed.weight");
  return binder.find(output) != nullptr ? Status() : binder.missing("head.weight");
}

// A config lists the kinds of its layers, or as published their usual ratios.
Result<Json::Array> layer_kinds_in_config(const Settings& settings, uint64_t layers) {
  const bool has_ratios = !settings.get(compress_ratios_key.hugging_face).is_null();
  if (const Json listed = settings.get("layer_types"); !listed.is_null()) {
    if (listed.items().size() < layers)
      return settings.bad("layer_types", "does not list every layer");
    return listed.items();
  }
  std::vector<uint64_t> ratios(layers);
  for (uint64_t i = 0; i < layers; ++i) ratios[i] = i > 2 && i % 2 != 0 ? 4 : 128;
  if (has_ratios)
    ratios =
        TRY(settings.counts(compress_ratios_key.hugging_face, layers, Sparsity::largest_block));
  Json::Array kinds;
  for (const uint64_t ratio : ratios) {
    if (ratio != 0 && ratio != 4 && ratio != 128)
      return settings.bad(compress_ratios_key.hugging_face, "is not 0, 4 or 128 in every layer");
    kinds.emplace_back(ratio == 0   ? "sliding_attention"
                       : ratio == 4 ? "compressed_sparse_attention"
                                    : "heavily_compressed_attention");
  }
  return kinds;
}

Status read_blocks_in_config(Settings& settings, uint64_t layers, SparseSizes& sparse) {
  const Json rates = settings.get("compress_rates");
  const auto rate = [&](const char* older_key, std::string_view kind) -> Result<uint64_t> {
    if (!settings.get(older_key).is_null())
      return settings.count(older_key, Sparsity::largest_block);
    const uint64_t listed = rates[kind].count().value_or(0);
    if (listed != 0 && listed <= Sparsity::largest_block) return listed;
    return settings.bad("compress_rates", fmt::format("has no rate from 1 to {} for {}",
                                                      Sparsity::largest_block, kind));
  };
  settings.skip({"compress_rate_csa", "compress_rate_hca"});
  const Json::Array kinds = TRY(layer_kinds_in_config(settings, layers));
  for (const Json& item : std::span(kinds).first(layers)) {
    const std::string_view kind = item.text().value_or("");
    const bool is_indexed = kind == "compressed_sparse_attention";
    sparse.indexed_layers.push_back(is_indexed);
    if (is_indexed || kind == "heavily_compressed_attention") {
      sparse.blocks.push_back(
          TRY(rate(is_indexed ? "compress_rate_csa" : "compress_rate_hca", kind)));
    } else if (kind == "sliding_attention") {
      sparse.blocks.push_back(0);
    } else {
      return settings.unsupported("layer_types",
                                  "a kind of layer other than sliding or compressed");
    }
  }
  settings.erase("layer_types");
  return {};
}

std::vector<bool> usually_indexed(const std::vector<uint64_t>& blocks) {
  std::vector<bool> indexed(blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i) indexed[i] = blocks[i] == usual_indexed_block;
  return indexed;
}

Status read_deepseek4_gguf(Settings& settings, uint64_t layers, Hyperparameters& keys) {
  SparseSizes& sparse = keys.sparse;
  sparse.blocks = TRY(settings.counts(compress_ratios_key.gguf, layers, Sparsity::largest_block));
  sparse.indexed_layers = usually_indexed(sparse.blocks);
  if (!settings.get(indexed_layers_key).is_null())
    sparse.indexed_layers = TRY(settings.flags(indexed_layers_key, layers));
  for (const std::string_view key : {gate_limit_key.gguf, shared_gate_limit_key}) {
    const Json limit = settings.get(key);
    if (limit.is_array() ||
        (!limit.is_null() && limit.number() != settings.get(gate_limit_key.gguf).number()))
      return settings.unsupported(key, "limits on activations that are not all the same");
  }
  return {};
}

Status restate_hashed_layers(Settings& settings, uint64_t layers) {
  constexpr std::string_view key = "mlp_layer_types";
  const Json listed = settings.get(key);
  if (listed.is_null()) return {};
  if (listed.items().size() < layers) return settings.bad(key, "does not list every layer");
  const auto kinds = std::span(listed.items()).first(layers);
  const auto rest =
      std::ranges::find_if(kinds, [](const Json& kind) { return kind.text() != "hash_moe"; });
  if (!std::all_of(rest, kinds.end(), [](const Json& kind) { return kind.text() == "moe"; }))
    return settings.unsupported(key, "other layers than hashed experts and then routed ones");
  settings.restate(hashed_layers_key.hugging_face, rest - kinds.begin());
  return {};
}

// transformers saves an object for each of the two ropes.
Status restate_saved_ropes(Settings& settings, const Json& saved) {
  const Json type = saved["main"]["rope_type"];
  if (!type.is_null() && type.text() != "default")
    return settings.unsupported("rope_parameters.main", "rope scaling within a sliding window");
  settings.skip({"rope_parameters.main", "rope_parameters.compress"});
  settings.restate(window_base_key, saved["main"]["rope_theta"]);
  for (const auto& [name, value] : saved["compress"].members())
    settings.restate("rope_parameters." + name, value);
  return {};
}

// The one rope that the common reader finds is to be that of the layers with compressed keys.
Status restate_deepseek4_ropes(Settings& settings) {
  constexpr std::string_view part_key = "partial_rotary_factor";
  const uint64_t head_size = TRY(settings.count("head_dim", limits::width));
  if (settings.get(part_key).is_null()) {
    const uint64_t rotated = TRY(settings.count("qk_rope_head_dim", limits::width, head_size / 8));
    settings.erase(part_key);
    settings.rename(part_key, "qk_rope_head_dim");
    settings.restate(part_key, static_cast<double>(rotated) / static_cast<double>(head_size));
  }
  settings.skip({"qk_rope_head_dim"});
  const Json saved = settings.get("rope_parameters");
  if (saved["main"].is_object() && saved["compress"].is_object())
    return restate_saved_ropes(settings, saved);
  const auto key = [&](std::string_view name) { return hugging_face_rope_key(settings, name); };
  settings.erase(key("rope_theta"));
  settings.erase(key(part_key));
  if (settings.get(key("attention_factor")).is_null()) settings.restate(key("attention_factor"), 1);
  return {};
}

Status read_deepseek4_config(Settings& settings, uint64_t layers, Hyperparameters& keys) {
  settings.restate("num_key_value_heads", 1);  // transformers ignores these.
  settings.skip({"topk_method"});
  for (const char* key : {"n_group", "topk_group"}) settings.erase(key);
  TRY(read_blocks_in_config(settings, layers, keys.sparse));
  TRY(restate_hashed_layers(settings, layers));
  return restate_deepseek4_ropes(settings);
}

// Many uploads count a prediction layer that neither they nor `block_count` have. llama.cpp too
// ignores the key then.
Status forget_absent_prediction_layers(Settings& settings, const TensorBinder& binder) {
  const uint64_t blocks = TRY(settings.count("block_count", limits::layers));
  const std::string last = layer_prefix(blocks - 1, Dialect::gguf);
  if (binder.has_prefix(last) &&
      !binder.has_in_a_layer("nextn.eh_proj.weight", blocks, Dialect::gguf))
    settings.erase("nextn_predict_layers");
  return {};
}

Status read_deepseek4_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  if (gguf) TRY(forget_absent_prediction_layers(settings, binder));
  const uint64_t layers = TRY(skip_prediction_layers(settings, binder, keys));
  const auto count = [&](const DialectKey& key, uint64_t limit = limits::width) {
    return settings.count(key.in(settings), limit);
  };
  TRY(settings.real(compressed_base_key.in(settings), 1));
  settings.rename(window_base_key, plain_base_key.in(settings));
  settings.rename(plain_base_key.in(settings), compressed_base_key.in(settings));
  TRY((gguf ? read_deepseek4_gguf : read_deepseek4_config)(settings, layers, keys));

  TRY(count(local_window_key, UINT32_MAX));
  keys.latent.query_rank = TRY(count(low_query_key));
  keys.output_groups = TRY(count(output_groups_key));
  keys.output_rank = TRY(count(output_rank_key));
  TRY(read_streams_and_indexer(settings, keys));
  keys.streams.sinkhorn_steps = TRY(count(sinkhorn_steps_key, StreamsConfig::most_steps));
  keys.streams.epsilon =
      static_cast<float>(TRY(settings.real(sinkhorn_epsilon_key.in(settings), 0)));
  if (keys.streams.epsilon > 1)
    return settings.bad(sinkhorn_epsilon_key.in(settings), "is more than 1");

  settings.restate(gguf ? "expert_weights_norm" : "norm_topk_prob",
                   true);  // transformers always does.
  TRY(read_routing(settings, Scoring::root_softplus, keys));
  keys.choice_bias = true;
  keys.shared_experts = TRY(count(shared_experts_key, limits::experts));
  keys.gate_limit = TRY(settings.scale(gate_limit_key.in(settings), 0));
  keys.hashed_layers =
      std::min(layers, TRY(settings.count_or_zero(hashed_layers_key.in(settings), limits::layers)));
  return adopt_deepseek4_tensors(settings, binder, layers, keys.hashed_layers);
}

// YaRN leaves the size of cosines and sines as it is.
float cancelled_yarn_gain(const Rope& rope) {
  return rope.yarn ? static_cast<float>(1 / yarn_gain(rope.factor)) : 1;
}

Status read_window_rope(const Settings& settings, Hyperparameters& keys) {
  keys.window.rope = Rope{static_cast<float>(TRY(settings.real(window_base_key, 1, Rope().base)))};
  if (settings.dialect() == Dialect::gguf &&
      settings.get("rope.scaling.yarn_attn_factor").is_null())
    keys.rope.gain *= cancelled_yarn_gain(keys.rope);
  if (std::ranges::count(keys.window.sliding, false) != 0)
    return settings.unsupported("attention.sliding_window_pattern",
                                "layers without a window in this architecture");
  if (std::ranges::count(keys.sparse.indexed_layers, true) != 0) check_indexer_rope(settings, keys);
  return {};
}

void write_deepseek4_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  set(plain_base_key.gguf, keys.window.rope.value_or(Rope()).base);
  set(compressed_base_key.gguf, keys.rope.base);
  for (const char* key : {"rope.freq_base_swa", "rope.scaling.attn_factor",
                          "rope.scaling.yarn_attn_factor", "nextn_predict_layers"})
    set.erase(key);
  if (keys.rope.gain != cancelled_yarn_gain(keys.rope))
    set("rope.scaling.attn_factor", keys.rope.gain / cancelled_yarn_gain(keys.rope));

  set(low_query_key.gguf, keys.latent.query_rank);
  set(output_groups_key.gguf, keys.output_groups);
  set(output_rank_key.gguf, keys.output_rank);
  write_streams_and_indexer(keys, set);
  if (keys.sparse.indexed_layers != usually_indexed(keys.sparse.blocks))
    set.flags(indexed_layers_key, keys.sparse.indexed_layers);
  set(sinkhorn_steps_key.gguf, keys.streams.sinkhorn_steps);
  set(sinkhorn_epsilon_key.gguf, keys.streams.epsilon);
  set("embedding_length_out", keys.streams.count * keys.d_model);

  write_routing(keys, set);
  set(shared_experts_key.gguf, keys.shared_experts);
  set(hashed_layers_key.gguf, keys.hashed_layers);
  const std::vector<float> gate_limits(keys.layers, keys.gate_limit);
  for (const std::string_view key : {gate_limit_key.gguf, shared_gate_limit_key})
    set(key, Value::array_of(gate_limits));
}

void adapt_to_deepseek4(const Hyperparameters& keys, ModelConfig& config) {
  const SparseSizes& sparse = keys.sparse;
  for (uint64_t index = 0; index < keys.layers; ++index) {
    LayerConfig& layer = config.layers[index];
    CompressedAttentionConfig attention{
        keys.heads,       keys.head_size,   keys.latent.query_rank, keys.output_groups,
        keys.output_rank, keys.window.size, keys.score_scale(),     sparse.block_of(index)};
    if (attention.block != 0 && is_set(sparse.indexed_layers, index)) {
      attention.indexer = IndexerConfig{
          {attention.block, sparse.index_size, true, true}, sparse.index_heads, sparse.top_k};
    }
    layer.mixer = attention;
    auto* mixture = layer.block<MoeConfig>();
    if (mixture == nullptr) continue;
    mixture->gate_limit = keys.gate_limit;
    mixture->choice_bias = index >= keys.hashed_layers;
    mixture->hashed_tokens = index < keys.hashed_layers ? keys.vocabulary : 0;
  }
}

}  // namespace

Family deepseek4_family() {
  using enum Role;
  constexpr std::string_view defaults = R"({
    "vocab_size": 129280, "hidden_size": 4096, "moe_intermediate_size": 2048,
    "num_hidden_layers": 43, "num_attention_heads": 64, "head_dim": 512, "q_lora_rank": 1024,
    "num_experts": 256, "num_experts_per_tok": 6, "n_shared_experts": 1, "norm_topk_prob": true,
    "routed_scaling_factor": 1.5, "max_position_embeddings": 1048576, "compress_rope_theta": 160000,
    "compress_rates": {"compressed_sparse_attention": 4, "heavily_compressed_attention": 128},
    "hc_count": 4, "hc_sinkhorn_iters": 20, "hc_eps": 1e-6, "num_hash_layers": 3,
    "swiglu_limit": 10, "sliding_window": 128, "o_groups": 8, "o_lora_rank": 1024,
    "indexer_n_heads": 64, "indexer_head_dim": 128, "indexer_budget": 512})";
  return {{.name = "deepseek4",
           .model_types = {{"deepseek_v4",
                            defaults,
                            {{"num_experts", "n_routed_experts"},
                             {"hc_count", "hc_mult"},
                             {"indexer_n_heads", "index_n_heads"},
                             {"indexer_head_dim", "index_head_dim"},
                             {"indexer_budget", "index_topk"}}}},
           .experts = Architecture::Mixture::always,
           .may_rotate_in_part = true,
           .renamed_tensors = {{attention_norm, "", "attn_norm.weight"},
                               {ffn_norm, "", "ffn_norm.weight"},
                               {index_query, "indexer.attn_q_b.weight", "attn.indexer.wq_b.weight"},
                               {index_key, "indexer_compressor_kv.weight",
                                "attn.indexer.compressor.wkv.weight"},
                               {index_key_norm, "indexer_compressor_norm.weight",
                                "attn.indexer.compressor.norm.weight"},
                               {router, "", "ffn.gate.weight"},
                               {choice_bias, "", "ffn.gate.bias"},
                               {expert_ids, "", "ffn.gate.tid2eid"},
                               {expert_gate, "", "ffn.experts.{}.w1.weight"},
                               {expert_down, "", "ffn.experts.{}.w2.weight"},
                               {expert_up, "", "ffn.experts.{}.w3.weight"},
                               {shared_gate, "", "ffn.shared_experts.w1.weight"},
                               {shared_down, "", "ffn.shared_experts.w2.weight"},
                               {shared_up, "", "ffn.shared_experts.w3.weight"}},
           .read_keys = read_deepseek4_keys,
           .read_last_keys = read_window_rope,
           .write_keys = write_deepseek4_keys,
           .adapt = adapt_to_deepseek4}};
}

}  // namespace plumb

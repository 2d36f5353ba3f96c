// Qwen4-Exp, as in Qwen3.8-Flash-Next: Qwen3.5's mixture with gated residual streams, attention to
// the blocks that an indexer chooses, and an n-gram embedding.
#include "model/formats/ngram_settings.h"
#include "model/formats/sparse_settings.h"

namespace plumb {
namespace {

constexpr DialectKey stream_rank_key{"hyper_connection.low_rank", "hc_lowrank"};
// GGUF has no such key, and llama.cpp always takes a sigmoid. Ours says if the gate is SiLU.
constexpr DialectKey delta_gate_key{"ssm.output_gate", "output_gate_type"};

const Architecture& qwen35moe() { return *find_architecture("qwen35moe", Dialect::gguf); }

Status read_delta_gate(Settings& settings, SsmSizes& delta) {
  const std::string_view key = delta_gate_key.in(settings);
  const Json gate = settings.get(key);
  delta.sigmoid_gate =
      gate.is_null() ? settings.dialect() == Dialect::gguf : gate.text() == "sigmoid";
  if (!gate.is_null() && !delta.sigmoid_gate && gate.text() != "silu")
    return settings.unsupported(key, "another gate than a sigmoid or SiLU in its recurrent layers");
  settings.erase(key);
  return {};
}

// transformers saves the layers with attention under another name than the published one.
void restate_indexed_layers(Settings& settings) {
  Json::Array kinds = settings.get("layer_types").items();
  for (Json& kind : kinds) {
    if (kind.text() == "indexed_attention" || kind.text() == "qwen_sparse_attention")
      kind = "full_attention";
  }
  if (!kinds.empty()) settings.restate("layer_types", kinds);
}

Status read_indexed_blocks(const Settings& settings, Hyperparameters& keys) {
  const bool gguf = settings.dialect() == Dialect::gguf;
  const std::string_view key = gguf ? compress_ratios_key.gguf : "indexer_compress_ratio";
  const std::vector<bool>& recurrent = keys.ssm.layers;
  std::vector<uint64_t>& blocks = keys.sparse.blocks;
  if (gguf) {
    blocks = TRY(settings.counts(key, recurrent.size(), Sparsity::largest_block));
  } else {
    blocks.assign(recurrent.size(), TRY(settings.count(key, Sparsity::largest_block)));
    if (TRY(settings.count("indexer_kv_heads", limits::width, 1)) != 1)
      return settings.unsupported("indexer_kv_heads", "an indexer with several keys for a block");
  }
  for (size_t layer = 0; layer < blocks.size(); ++layer) {
    if (recurrent[layer]) {
      blocks[layer] = 0;
    } else if (blocks[layer] == 0) {
      return settings.bad(key, "is 0 in a layer with attention");
    } else if (keys.sparse.top_k % blocks[layer] != 0) {
      return settings.bad(top_k_key.in(settings),
                          "is not a multiple of " + settings.full_name(key));
    }
  }
  return {};
}

Status read_qwen4exp_keys(Settings& settings, TensorBinder& binder, Hyperparameters& keys) {
  TRY(read_delta_gate(settings, keys.ssm));
  restate_indexed_layers(settings);
  TRY(qwen35moe().read_keys(settings, binder, keys));
  TRY(read_streams_and_indexer(settings, keys));
  keys.streams.rank = TRY(settings.count(stream_rank_key.in(settings), limits::width));
  TRY(read_indexed_blocks(settings, keys));
  return read_ngrams(settings, binder, keys);
}

void write_qwen4exp_keys(const Hyperparameters& keys, const SettingsWriter& set) {
  qwen35moe().write_keys(keys, set);
  write_streams_and_indexer(keys, set);
  set(stream_rank_key.gguf, keys.streams.rank);
  if (!keys.ssm.sigmoid_gate) set(delta_gate_key.gguf, "silu");
  write_ngrams(keys, set);
}

void adapt_to_qwen4exp(const Hyperparameters& keys, ModelConfig& config) {
  qwen35moe().adapt(keys, config);
  const SparseSizes& sparse = keys.sparse;
  for (uint64_t index = 0; index < keys.layers; ++index) {
    LayerConfig& layer = config.layers[index];
    if (keys.ngram_layer == index) layer.ngrams = keys.ngrams;
    const uint64_t block = sparse.block_of(index);
    if (auto* attention = layer.block<AttentionConfig>(); attention != nullptr && block != 0) {
      attention->indexer =
          IndexerConfig{{block, sparse.index_size}, sparse.index_heads, sparse.top_k / block};
    }
  }
}

void store_as_qwen4exp(TensorSpec& spec, const ModelConfig& config) {
  qwen35moe().store(spec, config);
}

Status check_qwen4exp_keys(const Settings& settings, Hyperparameters& keys) {
  check_indexer_rope(settings, keys);
  if (keys.window.size == 0) return {};
  return settings.unsupported("attention.sliding_window", "an indexer within a sliding window");
}

}  // namespace

Family qwen4exp_family() {
  using enum Role;
  using enum Dialect;
  constexpr std::string_view defaults = R"({
    "vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40, "num_attention_heads": 16,
    "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768,
    "attention_bias": false, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
    "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32,
    "num_experts": 512, "num_experts_per_tok": 10, "moe_intermediate_size": 512,
    "shared_expert_intermediate_size": 512, "norm_topk_prob": true, "hc_count": 4,
    "hc_lowrank": 320, "ple_conv_kernel_size": 4, "ngram_size": 3, "heads_per_ngram": 8,
    "make_ngram_vocab_size_divisible_by": 128, "split_ngram_parts": 512})";
  return {{.name = "qwen4exp",
           .model_types = {{"qwen4_exp_text", defaults}, {"qwen4_exp", defaults}},
           .attention = {.head_norms = true, .output_gate = true},
           .experts = Architecture::Mixture::always,
           .may_rotate_in_part = true,
           // The streams' norm stands for the mixer's as the tensor that every layer has.
           .renamed_tensors = {{attention_norm, "hc_attn_norm.weight",
                                "attn_hyper_connection.hc_norm.weight"},
                               {shared_gate, "", "mlp.shared_expert.gate_proj.weight"},
                               {shared_up, "", "mlp.shared_expert.up_proj.weight"},
                               {shared_down, "", "mlp.shared_expert.down_proj.weight"}},
           .store = store_as_qwen4exp,
           .fusions =
               {{gguf, "attn_qkv_gate.weight", {delta_query, delta_key, delta_value, delta_gate}},
                {gguf, "ssm_beta_alpha.weight", {delta_beta, delta_alpha}},
                {gguf, "hc_attn_down_inject.weight", {mixer_streams_down, mixer_streams_weights}},
                {gguf, "hc_ffn_down_inject.weight", {ffn_streams_down, ffn_streams_weights}}},
           .read_keys = read_qwen4exp_keys,
           .read_last_keys = check_qwen4exp_keys,
           .write_keys = write_qwen4exp_keys,
           .adapt = adapt_to_qwen4exp}};
}

}  // namespace plumb

#pragma once

#include "model/config.h"

namespace plumb {

// Sliding-window attention, as files describe it.
struct Window {
  uint64_t size = 0;
  std::vector<bool> sliding;  // By layer; empty if the size is 0.
  std::optional<Rope> rope;   // Of the sliding layers, if they have their own.
};

// Of recurrent layers. For Mamba-2, key heads are groups, and a key's size is the state's.
struct SsmSizes {
  uint64_t key_heads = 0;
  uint64_t value_heads = 0;
  uint64_t key_size = 0;
  uint64_t conv_kernel = 0;
  uint64_t value_size = 0;   // config.json gives this, and
  uint64_t value_width = 0;  // GGUF this; the other is 0.
  bool tiled = false;
  std::vector<bool> layers = {};  // Those that are recurrent; empty if none is.
  bool conv_bias = false;
  bool sigmoid_gate = false;

  uint64_t width() const { return value_width + value_heads * value_size; }
};

// Of latent attention, whose part for rope is the head size.
struct LatentSizes {
  uint64_t query_rank = 0;
  uint64_t kv_rank = 0;     // 0 in a model without it.
  uint64_t plain_size = 0;  // config.json gives this, and
  uint64_t query_size = 0;  // GGUF this; the other is 0.
  uint64_t value_size = 0;
  float yarn_log_multiplier = 0;  // Scores grow with the square of 1 + this * ln(rope's factor).
};

// Of sparse attention.
struct SparseSizes {
  std::vector<uint64_t> blocks;  // By layer; 0 in one without it.
  uint64_t index_heads = 0;
  uint64_t index_size = 0;
  uint64_t top_k = 0;                // Positions, or compressed entries.
  std::vector<bool> indexed_layers;  // Among those with compressed keys.

  uint64_t block_of(uint64_t layer) const { return layer < blocks.size() ? blocks[layer] : 0; }
};

// A model as its file's keys give it, a field for each. Readers fill it, writers store it, and
// Architecture::configure() makes the list of layers from it.
struct Hyperparameters {
  uint64_t d_model = 0;
  uint64_t d_ffn = 0;
  uint64_t layers = 0;
  uint64_t heads = 0;
  uint64_t kv_heads = 0;
  uint64_t head_size = 0;
  uint64_t vocabulary = 0;
  uint64_t context = 0;
  float norm_epsilon = 0;
  Rope rope;
  uint64_t unrotated = 0;  // Elements at the end of each head that rope leaves alone.
  Experts experts;
  uint64_t d_expert = 0;  // If 0, experts have d_ffn.
  uint64_t d_shared = 0;
  std::vector<bool> dense_layers;  // Among those with experts; empty if there are none.
  Window window;
  std::optional<float> own_score_scale;
  float logit_cap = 0;
  SsmSizes ssm;
  uint64_t prediction_layers = 0;  // Which are skipped, but which the key for `layers` counts.

  Routing routing;
  bool choice_bias = false;
  uint64_t shared_experts = 0;  // Without d_shared, they are as wide as so many routed ones.
  uint64_t d_latent = 0;
  LatentSizes latent;
  bool head_norms = false;             // Where a key says so, rather than the architecture.
  std::vector<bool> unrotated_layers;  // Those without rope.
  std::vector<bool> mixerless_layers;
  float query_growth = 0;
  std::optional<float> embedding_scale;
  float residual_scale = 1;
  float logit_scale = 1;

  // Gemma 4's. The head size and KV heads above are those of its global layers.
  uint64_t sliding_head_size = 0;
  uint64_t sliding_kv_heads = 0;
  uint64_t kv_shared_layers = 0;  // The last ones.
  uint64_t layer_input_size = 0;
  bool global_values_are_keys = false;
  std::vector<uint64_t> d_ffn_by_layer;  // Empty if all have d_ffn.

  StreamsConfig streams;
  SparseSizes sparse;
  std::optional<uint64_t> ngram_layer;
  NgramConfig ngrams;

  // DeepSeek V4's. Its queries' rank is in `latent`.
  uint64_t output_groups = 0;
  uint64_t output_rank = 0;
  uint64_t hashed_layers = 0;  // The first ones.
  float gate_limit = 0;

  uint64_t expert_size() const { return d_expert != 0 ? d_expert : d_ffn; }
  uint64_t rope_pairs() const { return (head_size - std::min(unrotated, head_size)) / 2; }
  float score_scale() const;
};

// A list by layer may be empty, or end early.
inline bool is_set(const std::vector<bool>& by_layer, uint64_t layer) {
  return layer < by_layer.size() && by_layer[layer];
}

// True but in every `period`th layer, which has full attention. With 0, true in all.
std::vector<bool> layer_pattern(uint64_t layers, uint64_t period);
std::optional<uint64_t> period_of(const std::vector<bool>& pattern);

float inverse_root(double value);

}  // namespace plumb

#pragma once

#include "model/config.h"

namespace plumb {

// Sliding-window attention, as files describe it.
struct Window {
  uint64_t size = 0;
  std::vector<bool> sliding;  // By layer; empty if the size is 0.
  std::optional<Rope> rope;   // Of the sliding layers, if they have their own.
};

struct DeltaNetSizes {
  uint64_t key_heads = 0;
  uint64_t value_heads = 0;
  uint64_t key_size = 0;
  uint64_t conv_kernel = 0;
  uint64_t value_size = 0;   // config.json gives this, and
  uint64_t value_width = 0;  // GGUF this; the other is 0.
  bool tiled = false;
  std::vector<bool> layers = {};  // Those that are recurrent; empty if none is.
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
  DeltaNetSizes delta;
  uint64_t prediction_layers = 0;  // Which are skipped, but which the key for `layers` counts.

  uint64_t rope_pairs() const { return (head_size - std::min(unrotated, head_size)) / 2; }
  float score_scale() const;
};

// The inverse of Architecture::configure(), for the writers.
Hyperparameters hyperparameters_of(const ModelConfig& config);

// True but in every `period`th layer, which has full attention. With 0, true in all.
std::vector<bool> layer_pattern(uint64_t layers, uint64_t period);
std::optional<uint64_t> period_of(const std::vector<bool>& pattern);

float inverse_root(double value);

}  // namespace plumb

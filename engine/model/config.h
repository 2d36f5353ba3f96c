#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"
#include "model/rope.h"

namespace plumb {

struct Experts {
  uint64_t count = 0;  // 0 for a dense model.
  uint64_t used = 0;
  bool renormalize = true;  // The weights of the used ones are divided by their sum.
};

// Sliding-window attention: a token attends to `size` positions, including its own.
struct Window {
  uint64_t size = 0;
  std::vector<bool> sliding;  // By layer; empty if the size is 0.
  std::optional<Rope> rope;   // Of the sliding layers, if they have their own.

  bool slides(uint64_t layer) const { return size != 0 && sliding[layer]; }
};

// Every `period`th layer has full attention, and the others slide. With 0 they all slide.
std::vector<bool> sliding_pattern(uint64_t layers, uint64_t period);

// The numbers that define a model, whatever format it came in.
struct ModelConfig {
  uint64_t d_model = 0;  // Of the residual stream.
  uint64_t d_ffn = 0;    // Of the feed-forward block, or of each expert.
  uint64_t layers = 0;
  uint64_t heads = 0;
  uint64_t kv_heads = 0;
  uint64_t head_size = 0;
  uint64_t vocabulary = 0;
  uint64_t context = 0;  // That it was trained for.
  float norm_epsilon = 0;
  Rope rope;
  uint64_t unrotated = 0;  // Elements at the end of each head that rope leaves alone.
  Experts experts;
  Window window;
  std::optional<float> own_score_scale;
  float logit_cap = 0;  // If not 0, logits become cap * tanh(logit / cap).

  uint64_t query_width() const { return heads * head_size; }
  uint64_t kv_width() const { return kv_heads * head_size; }
  uint64_t heads_per_kv_head() const { return heads / kv_heads; }
  // A token has a row of the feed-forward block for each expert that it uses.
  uint64_t ffn_rows(uint64_t tokens) const {
    return tokens * (experts.used != 0 ? experts.used : 1);
  }
  uint64_t rope_pairs() const { return (head_size - unrotated) / 2; }
  float score_scale() const;
};

float inverse_root(double value);

// The counts fit together. After this no product of two of them overflows.
Status check_config(const ModelConfig& config, std::string_view file);

}  // namespace plumb

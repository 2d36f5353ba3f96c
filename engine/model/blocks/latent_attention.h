#pragma once

#include "model/blocks/block_spec.h"

namespace plumb {

// Multi-head latent attention (MLA). The cache has one latent and one rope key for a position. Each
// head takes its query to the latent's space, attends there, and takes the result back.
struct LatentAttentionConfig {
  // Its scratch buffers, in the order in which it declares them.
  enum Scratch : uint8_t { low_queries, queries, keys, latent_queries, latent_outputs, outputs };

  // Of the two inner norms. transformers has it whatever the model's own.
  static constexpr float norm_epsilon = 1e-6F;

  uint64_t heads = 0;
  uint64_t query_rank = 0;  // 0 if the queries come straight from the residual.
  uint64_t kv_rank = 0;
  uint64_t plain_size = 0;  // Of a query head's first part; rope turns the second.
  uint64_t rope_size = 0;
  uint64_t value_size = 0;
  float score_scale = 0;

  uint64_t query_size() const { return plain_size + rope_size; }
  uint64_t key_size() const { return kv_rank + rope_size; }
  RowSplit by_heads(uint64_t rows_each) const { return RowSplit::heads(heads, rows_each); }

  Status check(std::string_view file) const;
  void declare(BlockSpec& block) const;
};

void fields(auto& io, LatentAttentionConfig& c) {
  io(count_up_to(limits::width, c.heads), zero_up_to(limits::width, c.query_rank),
     count_up_to(limits::width, c.kv_rank), count_up_to(limits::width, c.plain_size),
     count_up_to(limits::width, c.rope_size), count_up_to(limits::width, c.value_size),
     c.score_scale);
}

}  // namespace plumb

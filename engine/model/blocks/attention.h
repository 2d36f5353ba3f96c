#pragma once

#include <algorithm>

#include "model/blocks/indexer.h"

namespace plumb {

// Grouped-query attention with rope.
struct AttentionConfig {
  // Its scratch buffers, in the order in which it declares them.
  enum Scratch : uint8_t { queries, keys, values, outputs, gates, first_of_indexer };

  uint64_t heads = 0;
  uint64_t kv_heads = 0;
  uint64_t head_size = 0;
  uint64_t window = 0;  // A token attends to this many positions, including its own; 0 is all.
  float score_scale = 0;
  bool head_norms = false;   // On q and k, before rope.
  bool output_gate = false;  // The heads are multiplied by a sigmoid of a further projection.
  bool requires_biases = false;
  bool rotates = true;
  bool sinks = false;                     // Each head's softmax has a further logit, with no value.
  bool value_norm = false;                // It has no weight.
  bool values_are_keys = false;           // Before their norms and rope.
  std::optional<uint64_t> kv_owner = {};  // An earlier layer, whose keys and values this one reads.
  std::optional<IndexerConfig> indexer = {};

  uint64_t query_width() const { return heads * head_size; }
  uint64_t kv_width() const { return kv_heads * head_size; }
  uint64_t heads_per_kv_head() const { return std::max<uint64_t>(1, heads / kv_heads); }
  RowSplit query_split() const { return RowSplit::heads(heads, head_size); }
  // A shard has the KV heads that its query heads read, so two shards may both hold one.
  RowSplit kv_split() const { return RowSplit::heads(heads, head_size, heads_per_kv_head()); }

  Status check(std::string_view file) const;
  void declare(BlockSpec& block) const;
};

void fields(auto& io, AttentionConfig& c) {
  io(count_up_to(limits::width, c.heads), count_up_to(limits::width, c.kv_heads),
     count_up_to(limits::width, c.head_size), zero_up_to(UINT32_MAX, c.window), c.score_scale,
     c.head_norms, c.output_gate, c.requires_biases, c.rotates, c.sinks, c.value_norm,
     c.values_are_keys, c.kv_owner, c.indexer);
}

}  // namespace plumb

#pragma once

#include "model/blocks/indexer.h"

namespace plumb {

// DeepSeek V4's attention. All heads share one key, which is also the value, so rope is undone in
// their outputs. A token sees a window of positions, a sink, and maybe one compressed key for each
// earlier block, or for those that an indexer chooses. Each group of heads is projected by itself.
struct CompressedAttentionConfig {
  // Its scratch buffers and states, in the order in which it declares them.
  enum Scratch : uint8_t {
    low_queries,
    queries,
    keys,
    outputs,
    group_outputs,
    first_of_compressor,
    first_of_indexer = first_of_compressor + uint8_t{PoolConfig::scratch_count}
  };
  enum State : uint8_t { of_compressor, of_indexer };
  static constexpr PoolConfig::Roles compressor_roles = {
      Role::compressor_key, Role::compressor_gate, Role::compressor_position_bias,
      Role::compressor_norm};

  uint64_t heads = 0;
  uint64_t head_size = 0;
  uint64_t query_rank = 0;
  uint64_t groups = 0;
  uint64_t group_rank = 0;
  uint64_t window = 0;
  float score_scale = 0;
  uint64_t block = 0;  // 0 in a layer that has only the window.
  std::optional<IndexerConfig> indexer = {};
  bool sinks = true;

  uint64_t heads_per_group() const { return heads / groups; }
  uint64_t group_width() const { return heads * head_size / groups; }
  PoolConfig compressor() const { return {block, head_size, true, indexer.has_value()}; }
  // A shard owns whole groups.
  RowSplit by_groups(uint64_t rows_each) const { return RowSplit::heads(groups, rows_each); }

  Status check(std::string_view file) const;
  void declare(BlockSpec& spec) const;
};

void fields(auto& io, CompressedAttentionConfig& c) {
  io(count_up_to(limits::width, c.heads), count_up_to(limits::width, c.head_size),
     count_up_to(limits::width, c.query_rank), count_up_to(limits::width, c.groups),
     count_up_to(limits::width, c.group_rank), count_up_to(UINT32_MAX, c.window), c.score_scale,
     zero_up_to(Sparsity::largest_block, c.block), c.indexer, c.sinks);
}

}  // namespace plumb

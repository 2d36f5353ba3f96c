#pragma once

#include "model/blocks/block_spec.h"

namespace plumb {

// Makes one key of each block of positions: a mean of a projection, normed, and turned by rope to
// the block's first position.
struct PoolConfig {
  // Its scratch buffers, counted from its first.
  enum Scratch : uint8_t { keys, gates, pooled, scratch_count };
  struct Roles {
    Role key, gate, position_bias, norm;
  };
  struct Names {
    BlockSpec::Names key, gate, position_bias, norm;
  };

  uint64_t block = 0;
  uint64_t size = 0;
  bool is_gated = false;  // Each channel is weighed by the softmax of a further projection.
  // The projections are twice as wide, and their first halves go to the next block's key.
  bool overlaps = false;

  uint64_t width() const { return overlaps ? 2 * size : size; }
  // For each column, the largest gate so far, the total of the weights, and the weighted sum.
  uint64_t floats_per_state() const { return 3 * width(); }

  void declare(const Roles& roles, const Names& names, BlockSpec& spec) const;
};

// Chooses the blocks that a token attends to: those with the largest sum, over small heads of its
// own, of relu(query . the block's key). Every shard runs all of it, which saves an all-gather.
struct IndexerConfig {
  // Its scratch buffers follow those of its keys.
  enum Scratch : uint8_t { queries = PoolConfig::scratch_count, weights, choices };
  static constexpr PoolConfig::Roles key_roles = {Role::index_key, Role::index_gate,
                                                  Role::index_position_bias, Role::index_key_norm};
  static constexpr uint64_t widest = 1 << 15;  // Of all heads together.

  PoolConfig keys;
  uint64_t heads = 0;
  uint64_t chosen = 0;

  // With gated keys, a projection weighs the heads. Otherwise the queries are normed.
  bool weighs_heads() const { return keys.is_gated; }

  Status check(std::string_view file) const;
  // After the block's KV cache. The queries are a projection of so many columns.
  void declare(uint64_t query_columns, BlockSpec& spec) const;
};

void fields(auto& io, PoolConfig& c) {
  io(count_up_to(Sparsity::largest_block, c.block), count_up_to(limits::state_size, c.size),
     c.is_gated, c.overlaps);
}

void fields(auto& io, IndexerConfig& c) {
  io(c.keys, count_up_to(IndexerConfig::widest, c.heads), count_up_to(limits::width, c.chosen));
}

}  // namespace plumb

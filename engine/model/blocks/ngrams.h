#pragma once

#include "model/blocks/block_spec.h"

namespace plumb {

// An embedding of the n-grams that end with a token, from pairs up. Each has some heads, which hash
// it to a row of a table. The rows are gated by the residual streams, and added to them.
struct NgramConfig {
  // Its scratch buffers, in the order in which it declares them.
  enum Scratch : uint8_t { rows, embeddings, keys, values, queries, gates };
  static constexpr uint64_t longest = 8;
  static constexpr uint64_t most_heads = 1 << 8;
  static constexpr uint64_t most_rows = INT32_MAX;

  std::vector<uint64_t> multipliers = {};  // Of a token's id, and of each before it.
  std::vector<uint64_t> offsets = {};      // These two give each head's rows of the table.
  std::vector<uint64_t> sizes = {};
  uint64_t table_rows = 0;
  uint64_t head_size = 0;
  uint64_t conv_kernel = 0;  // Its taps are as far apart as the longest n-gram is long.
  uint64_t eos = 0;          // It stands for all tokens before it, and before the first.

  uint64_t length() const { return multipliers.size(); }
  uint64_t heads() const { return sizes.size(); }
  uint64_t width() const { return heads() * head_size; }
  RowSplit table_split() const { return RowSplit::blocks(table_rows); }

  Status check(std::string_view file) const;
  void declare(uint64_t streams, BlockSpec& block) const;
};

void fields(auto& io, NgramConfig& c) {
  io(c.multipliers, c.offsets, c.sizes, count_up_to(NgramConfig::most_rows, c.table_rows),
     count_up_to(limits::width, c.head_size), count_up_to(limits::conv_kernel, c.conv_kernel),
     zero_up_to(limits::vocabulary, c.eos));
}

}  // namespace plumb

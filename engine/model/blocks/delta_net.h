#pragma once

#include "base/sizes.h"
#include "model/blocks/block_spec.h"

namespace plumb {

// Gated DeltaNet: a short convolution, then linear attention by the gated delta rule. Value head h
// reads key head h / (value_heads / key_heads), as in transformers.
struct DeltaNetConfig {
  // Its scratch buffers and states, in the order in which it declares them.
  enum Scratch : uint8_t { queries, keys, values, gates, betas, alphas, outputs };
  enum State : uint8_t { query_history, key_history, value_history, matrices };

  uint64_t key_heads = 0;
  uint64_t value_heads = 0;
  uint64_t key_size = 0;
  uint64_t value_width = 0;  // Of all value heads together.
  uint64_t conv_kernel = 0;
  // The output matrix has its columns in tiled order: the first value head of each key head, then
  // the second of each, and so on. Quantized columns cannot be moved, so the heads' outputs are.
  bool tiled_output = false;
  bool sigmoid_gate = false;  // In place of SiLU.

  uint64_t key_width() const { return key_heads * key_size; }
  uint64_t value_size() const { return value_width / value_heads; }
  uint64_t values_per_key() const { return value_heads / key_heads; }
  uint64_t floats_per_state() const { return key_size * round_up(value_size(), state_tile); }

  // A shard owns whole key heads, with their value heads and those heads' states.
  RowSplit by_key_heads(uint64_t rows) const {
    return RowSplit::heads(key_heads, rows / key_heads);
  }
  // From transformers' order to the tiled one, for heads of `size`.
  Transposition tiling(uint64_t size) const { return {key_heads, values_per_key(), size}; }
  Transposition output_order() const {
    return tiled_output ? tiling(value_size()) : Transposition();
  }

  Status check(std::string_view file) const;
  void declare(BlockSpec& block) const;
};

void fields(auto& io, DeltaNetConfig& c) {
  io(count_up_to(limits::width, c.key_heads), count_up_to(limits::width, c.value_heads),
     count_up_to(limits::state_size, c.key_size), count_up_to(limits::width, c.value_width),
     count_up_to(limits::conv_kernel, c.conv_kernel), c.tiled_output, c.sigmoid_gate);
}

}  // namespace plumb

#pragma once

#include <algorithm>

#include "base/sizes.h"
#include "model/blocks/block_spec.h"

namespace plumb {

// Mamba-2: a short convolution, a selective scan, a gate, and a norm of each group of heads.
struct MambaConfig {
  // Its scratch buffers and states, in the order in which it declares them.
  enum Scratch : uint8_t { z, x, b, c, steps, outputs };
  enum State : uint8_t { x_history, b_history, c_history, matrices };

  uint64_t groups = 0;  // The heads of one share B and C.
  uint64_t heads = 0;
  uint64_t state_size = 0;
  uint64_t width = 0;  // Of all heads together.
  uint64_t conv_kernel = 0;
  bool conv_bias = true;

  uint64_t head_size() const { return width / heads; }
  uint64_t heads_per_group() const { return std::max<uint64_t>(1, heads / groups); }
  uint64_t group_width() const { return groups * state_size; }
  uint64_t floats_per_state() const { return state_size * round_up(head_size(), state_tile); }
  RowSplit head_split() const { return RowSplit::heads(heads, head_size()); }
  // A shard has the groups that its heads read, so two shards may both hold one.
  RowSplit group_split() const { return RowSplit::heads(heads, state_size, heads_per_group()); }

  Status check(std::string_view file) const;
  void declare(BlockSpec& block) const;
};

void fields(auto& io, MambaConfig& c) {
  io(count_up_to(limits::width, c.groups), count_up_to(limits::width, c.heads),
     count_up_to(limits::state_size, c.state_size), count_up_to(limits::width, c.width),
     count_up_to(limits::conv_kernel, c.conv_kernel), c.conv_bias);
}

}  // namespace plumb

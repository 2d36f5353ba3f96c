#pragma once

#include <span>
#include <vector>

#include "base/sizes.h"
#include "model/config.h"

namespace plumb {

// `rows` is tensor parallelism, and `layers` is pipeline parallelism.
enum class Split : uint8_t { rows, layers };
std::string_view split_name(Split split);

// The layers that a shard runs, and the output rows that it owns of every matrix in them. Either
// may be empty.
struct Share {
  Range layers;
  bool embeds = true;  // It holds some of the embedding and the output matrix.
  // It owns the rows between these two fractions, rounded to whole heads or blocks.
  double begin = 0;
  double end = 1;
  uint64_t shards = 1;  // That divide the rows among them.

  static Share whole(const ModelConfig& config) { return {{0, config.layers.size()}}; }

  Range heads_of(const RowSplit& split) const;
  Range rows_of(const RowSplit& split) const;
  bool holds(const TensorSpec& spec) const {
    return spec.in_layer ? layers.contains(spec.key.layer) : embeds;
  }
};

// What stays on the CPU with --cpu-moe. The router does too, so that only the residual crosses, and
// so does the n-gram table, which is as large and as sparsely read.
constexpr bool is_of_routed_experts(Role role) {
  return role >= Role::router_norm && role <= Role::expert_down;
}

struct Layout {
  Split split = Split::rows;
  std::vector<Share> shares;
};

// One share for each of `proportions`, which are not negative and not all zero. In the layers split
// the first shard also has the embedding and the output, so a tied matrix is held once, and what
// comes back to it is one row of the residual rather than the logits. A layer stays with those
// that read its keys and values.
Layout lay_out(const ModelConfig& config, Split split, std::span<const double> proportions);

}  // namespace plumb

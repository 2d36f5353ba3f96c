#pragma once

#include <span>
#include <vector>

#include "base/sizes.h"
#include "model/architecture.h"

namespace plumb {

// `rows` is tensor parallelism, and `layers` is pipeline parallelism.
enum class Split : uint8_t { rows, layers };
std::string_view split_name(Split split);

// The layers that a shard runs, and the output rows that it owns of every matrix in them. Any of
// these may be empty.
struct Share {
  Range layers;
  Range residual;
  Range heads;
  Range queries;   // The rows of those heads.
  Range kv_heads;  // Those that its query heads read; two shards may both hold one.
  Range hidden;    // Its part of d_ffn.
  Range vocabulary;
  bool embeds = true;  // It holds some of the embedding and the output matrix.

  // The rows that it holds of a tensor with this role.
  Range rows_of(Role role, const ModelConfig& config) const;
};

struct Layout {
  Split split = Split::rows;
  std::vector<Share> shares;
};

// One share for each of `proportions`, which are not negative and not all zero.
std::vector<Share> divide_rows(const ModelConfig& config, std::span<const double> proportions);

// The first shard also has the embedding and the output, so a tied matrix is held once, and what
// comes back to it is one row of the residual rather than the logits.
std::vector<Share> divide_layers(const ModelConfig& config, std::span<const double> proportions);

Layout lay_out(const ModelConfig& config, Split split, std::span<const double> proportions);

}  // namespace plumb

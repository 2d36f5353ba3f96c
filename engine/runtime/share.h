#pragma once

#include <span>
#include <vector>

#include "base/sizes.h"
#include "model/config.h"

namespace plumb {

// `rows` is tensor parallelism, and `layers` is pipeline parallelism.
enum class Split : uint8_t { rows, layers };
std::string_view split_name(Split split);

// What every shard of the rows split holds and computes in full, instead of gathering the result:
// the mixer's output matrix, which saves one all-gather a layer, or the whole mixer with its state,
// which saves two. Each includes the one before.
enum class Replication : uint8_t { none, output, mixer };
std::string_view replication_name(Replication replication);

// The first that includes a tensor, or `none` if none does.
constexpr Replication replicated_with(Role role) {
  if (role == Role::attention_output || role == Role::delta_output || role == Role::out_projection)
    return Replication::output;
  const bool of_attention = role >= Role::query && role <= Role::index_key_norm;
  const bool of_recurrence = role >= Role::delta_query && role <= Role::out_projection;
  return of_attention || of_recurrence ? Replication::mixer : Replication::none;
}

// The layers that a shard runs, and the output rows that it owns of every matrix in them. Either
// may be empty.
struct Share {
  Range layers;
  bool embeds = true;  // It holds some of the embedding and the output matrix.
  // It owns the rows between these two fractions, rounded to whole heads or blocks.
  double begin = 0;
  double end = 1;
  uint64_t shards = 1;  // That divide the rows among them.
  Replication replication = Replication::none;

  static Share whole(const ModelConfig& config) { return {{0, config.layers.size()}}; }

  bool replicates(Replication part) const {
    return part != Replication::none && part <= replication;
  }
  // Its share of one part of a layer, which is all rows if that part is replicated.
  Share of(Replication part) const { return replicates(part) ? Share{layers, embeds} : *this; }
  Share of(Role role) const { return of(replicated_with(role)); }
  Share of_mixer() const { return of(Replication::mixer); }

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
// that read its keys and values. Only the rows split replicates.
Layout lay_out(const ModelConfig& config, Split split, std::span<const double> proportions,
               Replication replication = Replication::none);

}  // namespace plumb

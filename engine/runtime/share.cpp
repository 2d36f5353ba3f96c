#include "runtime/share.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace plumb {
namespace {

// The part of `count` items between two fractions, cut only at multiples of `unit`.
Range slice(uint64_t count, uint64_t unit, double begin, double end) {
  const auto units = static_cast<double>(divide_up(count, unit));
  const auto cut = [&](double fraction) {
    return std::min(count, static_cast<uint64_t>(std::llround(fraction * units)) * unit);
  };
  return {cut(begin), cut(end)};
}

// The nearest place that parts no layer from one that reads its keys and values.
uint64_t nearest_cut(const ModelConfig& config, uint64_t wanted) {
  const uint64_t layers = config.layers.size();
  uint64_t best = layers;
  uint64_t first_owner = layers;
  const auto distance = [&](uint64_t cut) { return std::max(cut, wanted) - std::min(cut, wanted); };
  for (uint64_t cut = layers; cut-- > 0;) {
    first_owner = std::min(first_owner, config.layers[cut].kv_owner().value_or(layers));
    if (first_owner >= cut && distance(cut) < distance(best)) best = cut;
  }
  return best;
}

}  // namespace

std::string_view split_name(Split split) { return split == Split::rows ? "rows" : "layers"; }

std::string_view replication_name(Replication replication) {
  if (replication == Replication::none) return "none";
  return replication == Replication::output ? "output" : "mixer";
}

Range Share::heads_of(const RowSplit& split) const {
  const Range heads = slice(split.count, 1, begin, end);
  if (heads.empty() && split.sharing != 1) return {};
  return {heads.begin / split.sharing, divide_up(heads.end, split.sharing)};
}

Range Share::rows_of(const RowSplit& split) const {
  if (split.by == RowSplit::By::none) return {0, split.count};
  if (split.by == RowSplit::By::heads) return heads_of(split).scaled(split.head_rows);
  // No share cuts a block of 8-bit activations, nor one of 256 if that leaves shares even enough.
  constexpr uint64_t block = 32;
  constexpr uint64_t wide_block = 256;
  const bool wide = split.by == RowSplit::By::wide_blocks && split.count >= 8 * wide_block * shards;
  return slice(split.count, wide ? wide_block : block, begin, end);
}

Layout lay_out(const ModelConfig& config, Split split, std::span<const double> proportions,
               Replication replication) {
  const double total = std::accumulate(proportions.begin(), proportions.end(), 0.0);
  const uint64_t layers = config.layers.size();
  Layout layout{split};
  double sum = 0;
  for (const double proportion : proportions) {
    const double begin = sum / total;
    sum += proportion;
    if (split == Split::rows) {
      layout.shares.push_back(
          {{0, layers}, true, begin, sum / total, proportions.size(), replication});
      continue;
    }
    const Range even = slice(layers, 1, begin, sum / total);
    layout.shares.push_back(
        {{nearest_cut(config, even.begin), nearest_cut(config, even.end)}, layout.shares.empty()});
  }
  return layout;
}

}  // namespace plumb

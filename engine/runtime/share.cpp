#include "runtime/share.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace plumb {
namespace {

// Divides `count` items by `proportions`, cutting only at multiples of `unit`.
std::vector<Range> slices(uint64_t count, uint64_t unit, std::span<const double> proportions) {
  const double total = std::accumulate(proportions.begin(), proportions.end(), 0.0);
  const auto units = static_cast<double>(divide_up(count, unit));
  std::vector<Range> ranges;
  ranges.reserve(proportions.size());
  double sum = 0;
  for (const double proportion : proportions) {
    sum += proportion;
    const auto end = static_cast<uint64_t>(std::llround(sum / total * units)) * unit;
    ranges.push_back({ranges.empty() ? 0 : ranges.back().end, std::min(count, end)});
  }
  return ranges;
}

}  // namespace

std::string_view split_name(Split split) { return split == Split::rows ? "rows" : "layers"; }

Range Share::rows_of(Role role, const ModelConfig& config) const {
  switch (role) {
    case Role::embedding:
    case Role::output: return vocabulary;
    case Role::query: return queries;
    case Role::key:
    case Role::value: return kv_heads.scaled(config.head_size);
    case Role::attention_output:
    case Role::down:
    case Role::expert_down: return residual;
    case Role::gate:
    case Role::up:
    case Role::expert_gate:
    case Role::expert_up: return hidden;
    case Role::router: return {0, config.experts.count};
    default: return {0, 1};  // A norm.
  }
}

std::vector<Share> divide_rows(const ModelConfig& config, std::span<const double> proportions) {
  // No share cuts a block of 8-bit activations, nor one of 256 if that leaves shares even enough.
  constexpr uint64_t block = 32;
  constexpr uint64_t wide_block = 256;
  const bool roomy = config.d_ffn >= 8 * wide_block * proportions.size();
  const std::vector<Range> residual = slices(config.d_model, block, proportions);
  const std::vector<Range> heads = slices(config.heads, 1, proportions);
  const std::vector<Range> hidden = slices(config.d_ffn, roomy ? wide_block : block, proportions);
  const std::vector<Range> vocabulary = slices(config.vocabulary, block, proportions);
  const uint64_t group = config.heads_per_kv_head();
  std::vector<Share> shares(proportions.size());
  for (size_t i = 0; i < shares.size(); ++i) {
    shares[i] = {.layers = {0, config.layers},
                 .residual = residual[i],
                 .heads = heads[i],
                 .queries = heads[i].scaled(config.head_size),
                 .hidden = hidden[i],
                 .vocabulary = vocabulary[i]};
    if (heads[i].empty()) continue;
    shares[i].kv_heads = {heads[i].begin / group, divide_up(heads[i].end, group)};
  }
  return shares;
}

std::vector<Share> divide_layers(const ModelConfig& config, std::span<const double> proportions) {
  const double whole[] = {1};
  std::vector<Share> shares(proportions.size(), divide_rows(config, whole).front());
  const std::vector<Range> layers = slices(config.layers, 1, proportions);
  for (size_t i = 0; i < shares.size(); ++i) {
    shares[i].layers = layers[i];
    shares[i].embeds = i == 0;
    if (i != 0) shares[i].vocabulary = {};
  }
  return shares;
}

Layout lay_out(const ModelConfig& config, Split split, std::span<const double> proportions) {
  return {split, (split == Split::rows ? divide_rows : divide_layers)(config, proportions)};
}

}  // namespace plumb

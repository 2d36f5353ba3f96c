#include "runtime/share.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace plumb {

std::vector<Share> divide_rows(const Shape& shape, std::span<const double> proportions) {
  // No share cuts a block of 8-bit activations.
  constexpr uint64_t block = 32;
  const double total = std::accumulate(proportions.begin(), proportions.end(), 0.0);
  std::vector<Share> shares;
  double before = 0;
  for (const double proportion : proportions) {
    const double after = before + proportion;
    const auto slice = [&](uint64_t count, uint64_t unit) {
      const auto boundary = [&](double sum) {
        const double units = sum / total * static_cast<double>(divide_up(count, unit));
        return std::min(count, static_cast<uint64_t>(std::llround(units)) * unit);
      };
      return Range{boundary(before), boundary(after)};
    };
    Share share{.residual = slice(shape.width, block),
                .heads = slice(shape.heads, 1),
                .hidden = slice(shape.hidden, block),
                .vocabulary = slice(shape.vocabulary, block)};
    if (!share.heads.empty()) {
      const uint64_t group = shape.heads_per_kv_head();
      share.kv_heads = {share.heads.begin / group, divide_up(share.heads.end, group)};
    }
    shares.push_back(share);
    before = after;
  }
  return shares;
}

}  // namespace plumb

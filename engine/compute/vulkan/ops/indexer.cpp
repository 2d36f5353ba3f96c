#include "compute/vulkan/ops/indexer.h"

#include <algorithm>

namespace plumb::vulkan {

void copy_rows(Stream& stream, Lists& lists, const GpuBuffer& out, const GpuBuffer& x,
               std::span<const RowCopy> copies) {
  std::vector<uint32_t> list;
  for (const RowCopy copy : copies) list.insert(list.end(), {copy.from, copy.to});
  stream.dispatch({"copy"}, {Shader::copy_rows},
                  {lists.of(list), x.first_rows(copies.size()), out.first_rows(copies.size())},
                  {x.stride, x.rows - 1, out.rows - 1},
                  {divide_up(x.stride, group_threads), copies.size(), 1});
}

void choose_blocks(Stream& stream, Scratch& scratch, Lists& lists, const GpuBuffer& chosen,
                   const BlockScores& scores, CachedTokens tokens) {
  const IndexShape& shape = scores.shape;
  const uint64_t block = shape.sparsity.block;
  const uint64_t blocks = std::clamp<uint64_t>(
      (CachedTokens::last_position_of(tokens.positions) + 1) / block, 1, shape.blocks());
  const GpuBuffer& ranks =
      scratch.get(Scratch::Use::block_ranks, IndexShape::tokens_at_once, shape.blocks());
  const GpuBuffer& keys = on_gpu(scores.keys);
  const GpuBuffer& queries = on_gpu(scores.queries);
  const Span list = lists.of(tokens.list());
  const uint64_t at_once =
      std::max<uint64_t>(1, products_at_once / (blocks * shape.heads * shape.size));
  const uint64_t step = std::min(at_once, IndexShape::tokens_at_once);
  for (uint64_t first = 0; first < tokens.positions.size(); first += step) {
    if (first != 0 && first % at_once < step && !stream.finish().ok()) return;
    const uint64_t count = std::min<uint64_t>(step, tokens.positions.size() - first);
    stream.dispatch({"indexer"}, {Shader::score_blocks},
                    {list, keys.first_rows(blocks), queries.first_rows(count),
                     span_of(scores.weights), ranks.span},
                    {first, block, blocks, ranks.stride, shape.entries().slots(), shape.pages,
                     shape.heads, shape.size, keys.stride, queries.stride,
                     scores.weights != nullptr ? on_gpu(*scores.weights).stride : 0},
                    {divide_up(blocks, group_threads), count, 1});
    stream.dispatch(
        {"indexer"}, {Shader::choose_blocks}, {list, {ranks.span, 4 * count * blocks}, chosen.span},
        {first, block, blocks, ranks.stride, shape.sparsity.chosen, chosen.stride}, {count, 1, 1});
  }
}

}  // namespace plumb::vulkan

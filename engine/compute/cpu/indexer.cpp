#include "compute/cpu/indexer.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "compute/cpu/definitions.h"

namespace plumb::cpu {
namespace {

constexpr size_t task_blocks = 512;
constexpr size_t product_blocks = 64;  // In one call of the kernel.

// The rest of the last panel is zeros.
void pack_queries(const float* queries, size_t heads, size_t size, const PanelLayout& layout,
                  float* panels) {
  const bool is_interleaved = layout.runs[0].count != 0;
  for (size_t head = 0; head < round_up(heads, panel_rows); ++head) {
    const size_t lane = is_interleaved ? head % panel_rows : 0;
    float* to = panels + (head - lane) * size + lane;
    for (size_t i = 0; i < size; ++i) {
      to[is_interleaved ? i * panel_rows : i] =
          head < heads ? definition::floored(queries[head * size + i]) : 0;
    }
  }
}

void write_best(std::span<uint64_t> ranks, size_t count, float* chosen) {
  std::ranges::nth_element(ranks, ranks.begin() + static_cast<ptrdiff_t>(count), std::greater());
  std::ranges::transform(ranks.first(count), chosen, [](uint64_t rank) {
    return static_cast<float>(~static_cast<uint32_t>(rank));
  });
  std::sort(chosen, chosen + count);
}

}  // namespace

Status Indexer::reserve_for(const IndexShape& shape) {
  TRY(ranks_.reserve(IndexShape::tokens_at_once, shape.blocks() * sizeof(uint64_t)));
  TRY(panels_.reserve(pool_.threads(), task_rows * (product_blocks + shape.size) * sizeof(float)));
  return kernel_scratch_.reserve(pool_.threads(), matmul_scratch_bytes);
}

void Indexer::choose_blocks(HostBuffer& chosen, const BlockScores& scores, const PageTables& tables,
                            std::span<const uint32_t> positions) {
  const Sparsity& sparsity = scores.shape.sparsity;
  for (size_t first = 0; first < positions.size(); first += IndexShape::tokens_at_once) {
    const auto some = positions.subspan(
        first, std::min<size_t>(IndexShape::tokens_at_once, positions.size() - first));
    const auto blocks_of = [&](size_t i) -> size_t { return (some[i] + 1) / sparsity.block; };
    const size_t parts = divide_up((std::ranges::max(some) + 1) / sparsity.block, task_blocks);
    pool_.run(some.size() * parts, [&](size_t task, size_t thread) {
      const size_t i = task % some.size();
      const size_t begin = task / some.size() * task_blocks;
      if (begin >= blocks_of(i) || blocks_of(i) <= sparsity.chosen) return;
      score(scores, first + i, tables.table_of(first + i),
            {begin, std::min(begin + task_blocks, blocks_of(i))}, ranks_.part<uint64_t>(i), thread);
    });
    pool_.run(some.size(), [&](size_t i, size_t) {
      float* row = chosen.row(first + i);
      if (blocks_of(i) <= sparsity.chosen) {
        std::iota(row, row + blocks_of(i), 0.F);
      } else {
        write_best({ranks_.part<uint64_t>(i), blocks_of(i)}, sparsity.chosen, row);
      }
    });
  }
}

void Indexer::score(const BlockScores& scores, size_t token, const uint32_t* table, Range blocks,
                    uint64_t* ranks, size_t thread) const {
  const size_t size = scores.shape.size;
  const EntryLayout layout = scores.shape.entries();
  const HostBuffer& keys = host(scores.keys);
  const MatrixKernels kernel = kernels_.matrix(TypeId::f32);
  auto* products = panels_.part<float>(thread);
  float* panels = products + product_blocks * task_rows;
  std::array<float, task_blocks> sums{};
  std::array<float, task_rows> weights{};
  weights.fill(1);

  for (size_t head = 0; head < scores.shape.heads; head += task_rows) {
    const size_t heads = std::min<size_t>(task_rows, scores.shape.heads - head);
    pack_queries(host(scores.queries).row(token) + head * size, heads, size, kernel.layout, panels);
    for (size_t i = 0; scores.weights != nullptr && i < heads; ++i)
      weights[i] = definition::floored(host(*scores.weights).row(token)[head + i]);
    for (uint64_t block = blocks.begin; block < blocks.end;) {
      const size_t count = std::min({blocks.end, block + product_blocks,
                                     layout.first_in(layout.page_of(block) + 1)}) -
                           block;
      kernel.times_floats(
          {.type = &tensor_type(TypeId::f32),
           .panels = reinterpret_cast<const std::byte*>(panels),
           .panel_count = static_cast<size_t>(divide_up(heads, panel_rows)),
           .panel_bytes = panel_rows * size * sizeof(float),
           .columns = size,
           .input = reinterpret_cast<const std::byte*>(keys.row(layout.place_of(block, table))),
           .input_stride = keys.stride() * sizeof(float),
           .tokens = count,
           .out = products,
           .scratch = kernel_scratch_.part<std::byte>(thread)});
      for (size_t i = 0; i < count; ++i, ++block) {
        float& sum = sums[block - blocks.begin];
        sum =
            definition::add_to_block_score(sum, {products + i * task_rows, heads}, weights.data());
      }
    }
  }
  for (uint64_t block = blocks.begin; block < blocks.end; ++block) {
    ranks[block] = uint64_t{definition::rank_of(sums[block - blocks.begin])} << 32 |
                   ~static_cast<uint32_t>(block);
  }
}

}  // namespace plumb::cpu

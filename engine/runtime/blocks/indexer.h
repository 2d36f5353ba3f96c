#pragma once

#include "runtime/blocks/step.h"

// What the kinds of sparse attention share: a key for each block, and the choice among them.
namespace plumb {

// Where a part of a block has its memory among the block's, and how the block's rope pairs.
struct BlockPart {
  size_t first_scratch;
  size_t state;
  RopePairs pairs;
};

// The tokens that end a block.
std::vector<uint32_t> block_ends(std::span<const uint32_t> positions, uint64_t block);

// Leaves a row in the part's `pooled` for each block that the batch ends, and returns their places
// in an EntryLayout. No token has been dropped yet.
std::vector<uint32_t> pool_blocks(const PoolConfig& pool, const PoolConfig::Roles& roles,
                                  const BlockPart& part, const Step& s);

void store_index_keys(const IndexerConfig& indexer, const BlockPart& part, const Step& s);

// Whether any of the tokens sees only some of its blocks.
bool leaves_blocks_out(const Step& s);

// The queries are a projection of `input`. Returns the blocks that each token sees.
const Buffer& choose_blocks(const IndexerConfig& indexer, const BlockPart& part, const Input& input,
                            const PageTables& tables, const Step& s);

}  // namespace plumb

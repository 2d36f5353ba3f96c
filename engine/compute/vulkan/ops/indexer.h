#pragma once

#include "compute/vulkan/ops/attention.h"
#include "compute/vulkan/ops/scratch.h"

// The Device's operations on an indexer's keys.
namespace plumb::vulkan {

void copy_rows(Stream& stream, Lists& lists, const GpuBuffer& out, const GpuBuffer& x,
               std::span<const RowCopy> copies);
void choose_blocks(Stream& stream, Scratch& scratch, Lists& lists, const GpuBuffer& chosen,
                   const BlockScores& scores, CachedTokens tokens);

}  // namespace plumb::vulkan

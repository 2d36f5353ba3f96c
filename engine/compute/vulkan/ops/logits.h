#pragma once

#include "compute/vulkan/ops/lists.h"
#include "compute/vulkan/ops/scratch.h"

// Device's operations on logits.
namespace plumb::vulkan {

void cap_logits(Stream& stream, const GpuBuffer& logits, uint64_t tokens, uint64_t vocabulary,
                float cap);

Result<std::vector<RowSummary>> summarize_logits(Stream& stream, Scratch& scratch, Lists& lists,
                                                 const Words& row,
                                                 std::span<const LogitsQuery> queries);

}  // namespace plumb::vulkan

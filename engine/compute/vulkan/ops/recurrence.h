#pragma once

#include "compute/vulkan/ops/scratch.h"

// The Device's operations for recurrent blocks.
namespace plumb::vulkan {

void convolve(Stream& stream, std::span<const Convolution> convolutions,
              std::span<const StateRun> runs);
void delta_rule(Stream& stream, Scratch& scratch, const Forms& forms, const GpuBuffer& out,
                const DeltaRule& rule, std::span<const StateRun> runs);
void selective_scan(Stream& stream, Scratch& scratch, const Forms& forms, const GpuBuffer& out,
                    const SelectiveScan& scan, std::span<const StateRun> runs);
void pool_keys(Stream& stream, const GpuBuffer& out, const Pooling& pooling,
               std::span<const StateRun> runs, Span positions);

}  // namespace plumb::vulkan

#pragma once

#include "compute/vulkan/ops/scratch.h"

// The Device's operations for gates and recurrent blocks.
namespace plumb::vulkan {

void sigmoid_gate(Stream& stream, const GpuBuffer& x, Range columns, const GpuBuffer& gates,
                  uint64_t tokens);
void convolve(Stream& stream, std::span<const Convolution> convolutions,
              std::span<const StateRun> runs);
void delta_rule(Stream& stream, Scratch& scratch, const Forms& forms, const GpuBuffer& out,
                const DeltaRule& rule, std::span<const StateRun> runs);

}  // namespace plumb::vulkan

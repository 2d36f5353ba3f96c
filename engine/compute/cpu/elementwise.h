#pragma once

#include <span>

#include "compute/cpu/host_buffer.h"
#include "compute/cpu/kernels.h"

// One token's part of the Device's operations that need no matrix and no state.
namespace plumb::cpu {

// `angles` has the cosines, and then the sines.
void rotate_head(std::span<float> head, RopePairs pairs, std::span<const float> angles);

void combine_row(const KernelSet& kernels, float* x, Range columns, Combination how,
                 const SecondOperand& y, size_t token);

void mix_row(const KernelSet& kernels, const StreamMix& mix, size_t token);

void weigh_row(float* weights, const StreamsConfig& streams, const HostBuffer& scales,
               const HostBuffer& biases);

// One stream of Device::match_streams().
float match_gate(std::span<const float> key, const float* query);

}  // namespace plumb::cpu

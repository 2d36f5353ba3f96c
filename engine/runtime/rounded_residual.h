#pragma once

#include <span>
#include <vector>

#include "compute/device.h"
#include "model/model.h"

// In the rows split a shard adds only to its own columns of the residual, and needs the others only
// as the next block's normed input. If that block's matrices quantize it, the shards send it as
// those blocks, with the sums of squares that the norm needs.
namespace plumb {

// The size of the blocks in which a layer's mixer or feed-forward block can take the residual; 0 if
// it needs floats.
uint64_t residual_block(const Model& model, uint64_t layer, LayerConfig::Stage stage,
                        Precision precision);

// One token's `columns` on the wire. They are whole blocks.
uint64_t rounded_residual_bytes(uint64_t columns, uint64_t block);

// `x` is overwritten.
void round_residual(std::span<float> x, std::span<const float> norm_weight, size_t block,
                    std::byte* out);

// Gives x * weight, and adds to `squares`. The parts of a row have to come in order.
void widen_residual(const std::byte* rounded, size_t block, std::span<float> weighted,
                    float& squares);

}  // namespace plumb

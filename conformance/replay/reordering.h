#pragma once

#include "conformance/replay/replay.h"

// Mistakes of order. They are replayed by moving the rows of weights, which no tap reaches.
namespace plumb {

// Heads share a KV head, a recurrent key head or a group of Mamba-2 with their neighbours.
enum class HeadOrder : uint8_t {
  modulo,    // Head h reads group h mod the number of groups instead.
  as_tiled,  // A head's neighbours in a file with tiled heads count, and not the model's.
};

// In the mixers of this kind. Nothing if their order cannot matter.
enum class SharedHeads : uint8_t { attention, recurrent };
std::optional<Variation> regrouping_heads(const ModelConfig& config, SharedHeads kind,
                                          HeadOrder order);

// Latent attention with a rope that pairs the halves of its part of a head, and not neighbours.
Variation pairing_latent_halves();

}  // namespace plumb

#pragma once

#include "model/binding.h"

namespace plumb {

// GGUF's `block_count` includes the layers that predict further tokens, which a plain pass skips. A
// copy may have been stripped of them. A checkpoint has them after its last layer, or under `mtp`.
// Returns the number of the others.
Result<uint64_t> skip_prediction_layers(Settings& settings, TensorBinder& binder,
                                        Hyperparameters& keys);

}  // namespace plumb

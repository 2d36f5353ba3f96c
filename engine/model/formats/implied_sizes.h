#pragma once

#include "model/binding.h"

// A GGUF size key that is missing, or is no count, is reported with the value that the tensors
// imply.
namespace plumb {

// `ssm.layers` is already read.
Status read_gguf_ssm_sizes(const Settings& settings, const TensorBinder& binder, SsmSizes& ssm);

// Mends the common keys, for the readers that come later.
void restate_sizes_shown(Settings& settings, const TensorBinder& binder, uint64_t layers);

}  // namespace plumb

#pragma once

#include "model/binding.h"
#include "model/settings.h"

namespace plumb {

// Joins each FP8, NVFP4 or MXFP4 matrix of a Hugging Face checkpoint with its scales, and gives it
// to `binder` under its plain `.weight` name, so that no family has to know. The tensors show how
// they are stored; `quantization_config`, if there is one, only has to name a method that we read.
Status present_quantized_matrices(const Json& config, const Settings& settings,
                                  TensorBinder& binder);

}  // namespace plumb

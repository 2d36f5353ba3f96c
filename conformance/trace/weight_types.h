#pragma once

#include "conformance/trace/trace.h"

// What a model's weights were rounded to, and what that does to its activations.
namespace plumb {

// A float type counts as the narrowest that holds its values, so the F16 or F32 conversion of a
// BF16 model is still bf16.
Result<WeightTypes> weight_types_of(const Model& model);

// Where the weights of two traces were rounded differently, the coarser type.
Result<WeightTypes> unshared_weight_types(const Trace& first, const Trace& second);

// The relative RMS error of weights that are rounded to this type.
double rounding_error_of(const TensorType& type);

}  // namespace plumb

#pragma once

#include <vector>

#include "compute/device.h"

namespace plumb {

std::vector<float> seeded_floats(uint64_t count, uint64_t seed);  // From -1 to 1.

// Every code and step occurs, and the weights are of about this `size`.
Tensor seeded_tensor(const TensorType& type, uint64_t rows, uint64_t columns, uint64_t seed,
                     double size);

Result<std::unique_ptr<Buffer>> seeded_buffer(Device& device, uint64_t tokens, uint64_t columns,
                                              uint64_t seed);

}  // namespace plumb

#pragma once

#include <vector>

#include "compute/device.h"

namespace plumb {

std::vector<float> seeded_floats(uint64_t count, uint64_t seed);  // From -1 to 1.

// Every code and step occurs, and the weights are of about this `size`.
Tensor seeded_tensor(const TensorType& type, uint64_t rows, uint64_t columns, uint64_t seed,
                     double size);

// With a scale of either sign for each row, and in a float type for each `scale_columns` of it.
Tensor with_seeded_scales(const Tensor& tensor, uint64_t scale_columns, uint64_t seed);

std::shared_ptr<const Hadamard> seeded_transform(uint64_t columns, uint64_t block,
                                                 Transposition order = {});

Result<std::unique_ptr<Buffer>> seeded_buffer(Device& device, uint64_t tokens, uint64_t columns,
                                              uint64_t seed);

// Each row is scaled by a power of two from `lowest` to `highest`. Any five rows span that range.
Result<std::unique_ptr<Buffer>> spread_buffer(Device& device, uint64_t tokens, uint64_t columns,
                                              uint64_t seed, int lowest, int highest);

}  // namespace plumb

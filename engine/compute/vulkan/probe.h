#pragma once

#include "compute/vulkan/stream.h"

namespace plumb::vulkan {

// Finds the fastest forms that give the CPU's bits on this device.
Result<Forms> probe_forms(const PhysicalGpu& gpu, Arena& arena, Stream& stream);

}  // namespace plumb::vulkan

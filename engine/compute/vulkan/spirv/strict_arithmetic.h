#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plumb::vulkan {

// One of our own modules, with every float operation marked NoContraction, so that no driver may
// fuse, split or regroup it. GLSL's `precise` should do that, but glslang leaves it off every fma.
std::vector<uint32_t> with_strict_arithmetic(std::span<const uint32_t> module);

}  // namespace plumb::vulkan

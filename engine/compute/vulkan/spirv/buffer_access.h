#pragma once

#include <cstdint>
#include <span>

namespace plumb::vulkan {

// A bit for each binding of a shader, from the `readonly` and `writeonly` that its compiler
// checked.
struct BufferAccess {
  uint32_t reads = 0;
  uint32_t writes = 0;
};

BufferAccess buffer_access_of(std::span<const uint32_t> module);

}  // namespace plumb::vulkan

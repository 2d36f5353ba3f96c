#pragma once

#include "compute/device.h"

namespace plumb {

struct CopySize {
  uint64_t tokens = 1;
  uint64_t columns = 1;
};

// Sends patterns to one device, from there to the other, and back, the way that shards do: whole
// rows and parts of them, and then others into the same memory, so that a stale copy shows.
Status try_copies(Device& from, Device& to, std::span<const CopySize> sizes);

}  // namespace plumb

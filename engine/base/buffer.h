#pragma once

#include <cstdint>
#include <vector>

#include "base/result.h"
#include "base/sizes.h"

namespace plumb {

// For a count that no limit keeps below 2^31. Where size_t has 32 bits, resize() would drop the
// upper half, and the caller would then write past the end.
template <class T>
Status resize_buffer(std::vector<T>& buffer, uint64_t count) {
  if (count > buffer.max_size()) {
    return failure(Code::insufficient_memory, "a buffer is too large for this program's addresses",
                   {{"needed_bytes", checked_multiply(count, sizeof(T)).value_or(UINT64_MAX)}},
                   "use a 64-bit build, or a smaller model");
  }
  buffer.resize(static_cast<size_t>(count));
  return {};
}

}  // namespace plumb

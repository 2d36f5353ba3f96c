#pragma once

#include <cstddef>

#include "base/sizes.h"
#include "compute/device.h"
#include "platform/memory.h"

namespace plumb::cpu {

// Rows are padded with zeros to whole blocks of 32, and by one more cache line, so that a column
// of a wide buffer does not fall into a single cache set.
constexpr size_t padded_stride(size_t columns) { return round_up(columns, 32) + 16; }

class HostBuffer final : public Buffer {
 public:
  static Result<HostBuffer> allocate(uint64_t tokens, uint64_t columns) {
    Pages memory = TRY(Pages::allocate(tokens * padded_stride(columns) * sizeof(float)));
    return HostBuffer(std::move(memory), columns);
  }

  HostBuffer(Pages memory, size_t columns) : memory_(std::move(memory)), columns_(columns) {}

  size_t columns() const { return columns_; }
  size_t stride() const { return padded_stride(columns_); }
  float* row(size_t token) { return memory_.as<float>() + token * stride(); }
  const float* row(size_t token) const { return memory_.as<float>() + token * stride(); }

 private:
  Pages memory_;
  size_t columns_;
};

inline HostBuffer& host(Buffer& buffer) { return static_cast<HostBuffer&>(buffer); }
inline const HostBuffer& host(const Buffer& buffer) {
  return static_cast<const HostBuffer&>(buffer);
}

// Working memory that is sized while loading, so that no operation has to allocate.
class Scratch {
 public:
  Status reserve(uint64_t parts, uint64_t bytes_each) {
    if (parts <= parts_ && bytes_each <= stride_) return {};
    const uint64_t stride = std::max(stride_, round_up(bytes_each, 128));
    const uint64_t count = std::max(parts_, parts);
    memory_ = TRY(Pages::allocate(checked_multiply(count, stride).value_or(UINT64_MAX)));
    stride_ = stride;
    parts_ = count;
    return {};
  }

  template <class T>
  T* part(size_t index = 0) const {
    return reinterpret_cast<T*>(memory_.data() + index * stride_);
  }

 private:
  Pages memory_;
  uint64_t parts_ = 0;
  uint64_t stride_ = 0;
};

}  // namespace plumb::cpu

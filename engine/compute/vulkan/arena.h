#pragma once

#include <compare>

#include "compute/vulkan/context.h"

namespace plumb::vulkan {

// Bytes of a Vulkan buffer.
struct Span {
  VkBuffer buffer = VK_NULL_HANDLE;
  uint64_t offset = 0;
  uint64_t bytes = 0;

  auto operator<=>(const Span&) const = default;
};

struct HostSpan {
  Span span;
  uint32_t* words = nullptr;
};

// All the memory of one Device. Drivers allow few allocations, so small buffers are suballocated;
// nothing is freed before the destructor. It tracks its own usage, since not every driver reports
// it.
class Arena {
 public:
  static constexpr uint64_t alignment = 256;  // No device asks for more.

  Arena(Context& context, uint64_t budget_bytes) : context_(context), budget_bytes_(budget_bytes) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // In the device's own memory, and aligned so that it can be bound.
  Result<Span> take(uint64_t bytes);

  // Host-visible memory, preferably host-cached if `host_reads`.
  Result<HostSpan> take_from_host(uint64_t bytes, bool host_reads);

 private:
  struct Allocation {
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
  };
  struct Preference {
    VkMemoryPropertyFlags needed;
    VkMemoryPropertyFlags wanted;
    VkMemoryPropertyFlags unwanted;
  };

  Result<Allocation> allocate(uint64_t bytes, Preference preference);
  Result<Span> allocate_on_device(uint64_t bytes);

  Context& context_;
  uint64_t budget_bytes_;
  uint64_t used_bytes_ = 0;
  std::vector<Allocation> allocations_;
  std::vector<Span> unused_;  // The free tails of shared allocations, the latest first.
};

}  // namespace plumb::vulkan

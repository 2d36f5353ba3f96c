#include "compute/vulkan/arena.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"

namespace plumb::vulkan {

Arena::~Arena() {
  if (context_.is_stuck()) return;
  for (const Allocation& each : allocations_) {
    context_.vk.DestroyBuffer(context_.device, each.buffer, nullptr);
    context_.vk.FreeMemory(context_.device, each.memory, nullptr);
  }
}

Result<Span> Arena::take(uint64_t bytes) {
  TRY(context_.check_buffer(bytes));
  bytes = round_up(std::max<uint64_t>(bytes, 1), alignment);
  auto room = std::ranges::find_if(unused_, [&](const Span& rest) { return rest.bytes >= bytes; });
  if (room == unused_.end()) {
    // Grow by a fraction of the usage so far, in multiples of this size, since equal sizes recur.
    const uint64_t wanted = std::clamp<uint64_t>(used_bytes_ / 64, 1 << 20, 64 << 20);
    const uint64_t shared = wanted / bytes * bytes;
    if (shared < 4 * bytes || shared > budget_bytes_ - used_bytes_)
      return allocate_on_device(bytes);
    const Span made = TRY(allocate_on_device(shared));
    room = unused_.insert(unused_.begin(), made);
  }
  const Span taken{room->buffer, room->offset, bytes};
  room->offset += bytes;
  room->bytes -= bytes;
  if (room->bytes == 0) unused_.erase(room);
  return taken;
}

Result<Span> Arena::allocate_on_device(uint64_t bytes) {
  if (bytes > budget_bytes_ - used_bytes_) {
    return context_.fault(
        Code::insufficient_memory,
        fmt::format("its share needs more than its budget of {}", format_byte_size(budget_bytes_)),
        {{"needed_bytes", used_bytes_ + bytes}, {"budget_bytes", budget_bytes_}});
  }
  // A discrete GPU's driver would otherwise go on in the host's memory, many times slower.
  const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  const Allocation made =
      TRY(allocate(bytes, {context_.info().kind == GpuKind::discrete ? local : 0, local,
                           VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT}));
  used_bytes_ += bytes;
  return Span{made.buffer, 0, bytes};
}

Result<HostSpan> Arena::take_from_host(uint64_t bytes, bool host_reads) {
  const VkMemoryPropertyFlags cached = host_reads ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : 0;
  const Allocation made = TRY(
      allocate(bytes, {VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                       cached, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT}));
  void* mapped = nullptr;
  TRY(context_.check(context_.vk.MapMemory(context_.device, made.memory, 0, bytes, 0, &mapped),
                     "vkMapMemory"));
  return HostSpan{{made.buffer, 0, bytes}, static_cast<uint32_t*>(mapped)};
}

Result<Arena::Allocation> Arena::allocate(uint64_t bytes, Preference preference) {
  const Api& vk = context_.vk;
  const VkBufferCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size = bytes,
                                  .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                           VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                           VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  Allocation& made = allocations_.emplace_back();
  TRY(context_.create(vk.CreateBuffer, "vkCreateBuffer", wanted, made.buffer));
  VkMemoryRequirements needs{};
  vk.GetBufferMemoryRequirements(context_.device, made.buffer, &needs);

  constexpr VkMemoryPropertyFlags ordinary = 0xF;  // Not protected, lazy or a vendor's own.
  const VkPhysicalDeviceMemoryProperties& memory = context_.gpu.memory;
  std::vector<std::pair<int, uint32_t>> types;  // By their drawbacks, then in the driver's order.
  for (uint32_t i = 0; i < memory.memoryTypeCount; ++i) {
    const VkMemoryPropertyFlags flags = memory.memoryTypes[i].propertyFlags;
    if ((needs.memoryTypeBits >> i & 1) == 0 || (flags & ~ordinary) != 0 ||
        (flags & preference.needed) != preference.needed) {
      continue;
    }
    const int lacking = (flags & preference.wanted) != preference.wanted ? 2 : 0;
    types.emplace_back(lacking + ((flags & preference.unwanted) != 0 ? 1 : 0), i);
  }
  std::ranges::sort(types);
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const auto& [drawbacks, type] : types) {
    const VkMemoryAllocateInfo amount{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                      .allocationSize = needs.size,
                                      .memoryTypeIndex = type};
    VkDeviceMemory got = VK_NULL_HANDLE;
    result = vk.AllocateMemory(context_.device, &amount, nullptr, &got);
    if (result != VK_SUCCESS) continue;
    made.memory = got;
    break;
  }
  TRY(context_.check(result, "vkAllocateMemory"));
  TRY(context_.check(vk.BindBufferMemory(context_.device, made.buffer, made.memory, 0),
                     "vkBindBufferMemory"));
  return made;
}

}  // namespace plumb::vulkan

#pragma once

#include <array>

#include "compute/vulkan/arena.h"

namespace plumb::vulkan {

using Bindings = std::array<Span, binding_count>;  // The empty ones are not used.
using Groups = std::array<uint64_t, 3>;

// Records commands for one submission after another. Each command waits for all before it, except
// within a group.
class Commands {
 public:
  explicit Commands(Context& context) : context_(context), vk_(context.vk) {}
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  ~Commands();

  Status start();

  bool recording() const { return recording_; }
  Status begin();
  Status run();  // Afterwards the host can read what was written.

  // Until end_group(), commands need not wait for each other.
  void begin_group() { ++open_groups_; }
  void end_group();

  Status dispatch(const Kernel& kernel, const Bindings& bindings,
                  std::span<const uint32_t> parameters, Groups groups);
  void copy(VkBuffer from, VkBuffer to, std::span<const VkBufferCopy> regions);
  void fill_with_zeros(Span span);

 private:
  void barrier(VkPipelineStageFlags stages, VkAccessFlags access);
  void wait_for_earlier();
  Result<VkDescriptorSet> set_for(const Bindings& bindings);

  Context& context_;
  const Api& vk_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkCommandBuffer buffer_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
  bool recording_ = false;
  int open_groups_ = 0;
  bool group_has_waited_ = false;

  // An arena's buffers last as long as this does, so a set is written once and then reused.
  std::vector<VkDescriptorPool> set_pools_;
  std::map<Bindings, VkDescriptorSet> sets_;
};

}  // namespace plumb::vulkan

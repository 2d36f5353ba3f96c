#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <algorithm>

#include "compute/vulkan/forms.h"
#include "compute/vulkan/gpu.h"

// The loader is opened when it is first needed, so a machine without one runs everything else.
namespace plumb::vulkan {

// clang-format off
#define PLUMB_VULKAN_FUNCTIONS(F) \
  F(AllocateCommandBuffers) F(AllocateDescriptorSets) F(AllocateMemory) F(BeginCommandBuffer) \
  F(BindBufferMemory) F(CmdBindDescriptorSets) F(CmdBindPipeline) F(CmdCopyBuffer) F(CmdDispatch) \
  F(CmdFillBuffer) F(CmdPipelineBarrier) F(CmdPushConstants) F(CreateBuffer) F(CreateCommandPool) \
  F(CreateComputePipelines) F(CreateDescriptorPool) F(CreateDescriptorSetLayout) F(CreateDevice) \
  F(CreateFence) F(CreatePipelineCache) F(CreatePipelineLayout) F(CreateShaderModule) \
  F(DestroyBuffer) F(DestroyCommandPool) F(DestroyDescriptorPool) F(DestroyDescriptorSetLayout) \
  F(DestroyDevice) F(DestroyFence) F(DestroyPipeline) F(DestroyPipelineCache) \
  F(DestroyPipelineLayout) F(DestroyShaderModule) F(EndCommandBuffer) \
  F(EnumerateDeviceExtensionProperties) F(EnumeratePhysicalDevices) F(FreeMemory) \
  F(GetBufferMemoryRequirements) F(GetDeviceQueue) F(GetPhysicalDeviceFeatures2) \
  F(GetPhysicalDeviceMemoryProperties2) \
  F(GetPhysicalDeviceProperties) F(GetPhysicalDeviceProperties2) \
  F(GetPhysicalDeviceQueueFamilyProperties) F(GetPipelineCacheData) F(MapMemory) F(QueueSubmit) \
  F(ResetCommandPool) F(ResetFences) F(UpdateDescriptorSets) F(WaitForFences)
// clang-format on

// Every shader has this layout: storage buffers, of which the first is the status.
constexpr uint32_t binding_count = 8;
constexpr uint32_t parameter_words = 32;

struct Api {
#define DECLARE(name) PFN_vk##name name = nullptr;
  PLUMB_VULKAN_FUNCTIONS(DECLARE)
#undef DECLARE
  PFN_vkGetInstanceProcAddr address_of = nullptr;
  VkInstance instance = VK_NULL_HANDLE;
};

struct PhysicalGpu {
  GpuInfo info;
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t queue_family = 0;
  bool is_portability_subset = false;
  bool has_f64 = false;
  bool has_packed_dots = false;
  std::optional<MatrixShape> matrix_shape = {};
};

// Whether PLUMB_VULKAN_FORMS=plain asks for the forms that need nothing of a driver.
bool plain_forms_asked();

// Both last as long as the process.
Result<const Api*> vulkan_api();
Result<std::vector<PhysicalGpu>> physical_gpus();

// Vulkan's lists are asked for twice: the count, and then the items.
template <class Item, class Ask>
std::vector<Item> listed(const Ask& ask) {
  uint32_t count = 0;
  ask(&count, nullptr);
  std::vector<Item> items(count);
  ask(&count, items.data());
  items.resize(std::min<size_t>(items.size(), count));
  return items;
}

std::string result_name(VkResult result);

}  // namespace plumb::vulkan

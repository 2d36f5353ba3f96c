#include "compute/vulkan/context.h"

#include <fmt/core.h>

#include <algorithm>

#include "compute/vulkan/matrix_units.h"
#include "platform/process.h"

namespace plumb::vulkan {

Result<std::shared_ptr<Gpu>> open_gpu(uint32_t index, std::string label) {
  const Api& vk = *TRY(vulkan_api());
  std::vector<PhysicalGpu> gpus = TRY(physical_gpus());
  if (index >= gpus.size() || !gpus[index].info.unusable.empty()) {
    return failure(Code::device_unavailable,
                   index >= gpus.size() ? fmt::format("there is no vulkan:{}", index)
                                        : fmt::format("vulkan:{} cannot be used: {}", index,
                                                      gpus[index].info.unusable),
                   {{"device", label}, {"vulkan_devices", gpus.size()}}, "see plumb devices");
  }
  auto context = std::make_shared<Context>(vk, std::move(gpus[index]), std::move(label));
  TRY(context->start());
  return context;
}

Context::Context(const Api& api, PhysicalGpu physical, std::string its_label)
    : vk(api), gpu(std::move(physical)), label(std::move(its_label)) {}

Context::~Context() {
  if (device == VK_NULL_HANDLE || is_stuck()) return;
  for (const auto& [kernel, compiled] : pipelines_)
    vk.DestroyPipeline(device, compiled.handle, nullptr);
  vk.DestroyPipelineCache(device, cache_, nullptr);
  vk.DestroyPipelineLayout(device, layout, nullptr);
  vk.DestroyDescriptorSetLayout(device, set_layout, nullptr);
  vk.DestroyDevice(device, nullptr);
}

Status Context::start() {
  TRY(create_device());
  TRY(create_layouts());
  return open_pipeline_cache();
}

Status Context::create_device() {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = gpu.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  std::vector<const char*> extensions;
  if (gpu.is_portability_subset) extensions.push_back("VK_KHR_portability_subset");
  if (gpu.has_packed_dots) extensions.push_back("VK_KHR_shader_integer_dot_product");
  const VkPhysicalDeviceFeatures features{.shaderFloat64 = gpu.has_f64 ? VK_TRUE : VK_FALSE};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
      .shaderIntegerDotProduct = VK_TRUE};
  void* const others = gpu.has_packed_dots ? &dots : nullptr;
  MatrixFeatures matrices(others);
  if (gpu.matrix_shape)
    extensions.insert(extensions.end(), std::begin(matrix_extensions), std::end(matrix_extensions));
  const VkDeviceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = gpu.matrix_shape ? matrices.chain() : others,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                  .ppEnabledExtensionNames = extensions.data(),
                                  .pEnabledFeatures = &features};
  VkDevice created = VK_NULL_HANDLE;
  TRY(check(vk.CreateDevice(gpu.handle, &wanted, nullptr, &created), "vkCreateDevice"));
  device = created;
  vk.GetDeviceQueue(device, gpu.queue_family, 0, &queue_);
  return {};
}

Status Context::create_layouts() {
  VkDescriptorSetLayoutBinding bindings[binding_count];
  for (uint32_t i = 0; i < binding_count; ++i) {
    bindings[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  }
  const VkDescriptorSetLayoutCreateInfo set{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = binding_count,
      .pBindings = bindings};
  TRY(create(vk.CreateDescriptorSetLayout, "vkCreateDescriptorSetLayout", set, set_layout));
  const VkPushConstantRange parameters{VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * parameter_words};
  const VkPipelineLayoutCreateInfo whole{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &set_layout,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &parameters};
  return create(vk.CreatePipelineLayout, "vkCreatePipelineLayout", whole, layout);
}

// A submission is a token, or one layer of a prompt; in software that can take many minutes.
Status Context::submit_and_wait(VkCommandBuffer commands, VkFence fence) {
  const uint64_t seconds = gpu.info.kind == GpuKind::software ? 3600 : 120;
  const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands};
  if (is_stuck()) return fault(Code::device_lost, "its earlier work has not ended");
  TRY(check(vk.ResetFences(device, 1, &fence), "vkResetFences"));
  {
    const std::lock_guard lock(mutex_);
    TRY(check(vk.QueueSubmit(queue_, 1, &work, fence), "vkQueueSubmit"));
  }
  const VkResult result = vk.WaitForFences(device, 1, &fence, VK_TRUE, seconds * 1'000'000'000);
  stuck_ = result != VK_SUCCESS;
  if (result != VK_TIMEOUT) return check(result, "vkWaitForFences");
  return fault(Code::device_lost, fmt::format("its work has not ended in {} s", seconds));
}

void Context::count(const GpuWork& more) {
  const std::lock_guard lock(mutex_);
  work_ += more;
}

GpuWork Context::work() const {
  const std::lock_guard lock(mutex_);
  return work_;
}

uint64_t Context::largest_binding() const {
  return std::min<uint64_t>(gpu.properties.limits.maxStorageBufferRange, 1 << 30);
}

Status Context::check_buffer(uint64_t bytes) const {
  if (bytes <= largest_binding()) return {};
  return fault(Code::limit_exceeded, "a buffer would be larger than it can bind",
               {{"needed_bytes", bytes}, {"limit_bytes", largest_binding()}},
               "lower --ctx or --batch, or use a smaller --cache-type");
}

Finding Context::fault(Code code, std::string_view what, Evidence evidence, std::string fix) const {
  evidence.insert(evidence.begin(),
                  {{"device", label}, {"device_name", info().name}, {"driver", info().driver}});
  return failure(code, fmt::format("{} ({}): {}", label, info().name, what), std::move(evidence),
                 std::move(fix));
}

Status Context::check(VkResult result, std::string_view call) const {
  if (result == VK_SUCCESS) return {};
  const Evidence evidence = {{"call", call}, {"result", result_name(result)}};
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
      return fault(Code::insufficient_memory, "its driver has no more memory", evidence,
                   "close what else uses it, or give a lower --device-memory");
    case VK_ERROR_DEVICE_LOST: return fault(Code::device_lost, "the device was lost", evidence);
    default:
      return fault(Code::device_unavailable, fmt::format("{} failed", call), evidence,
                   "update the driver, or leave this device out");
  }
}

}  // namespace plumb::vulkan

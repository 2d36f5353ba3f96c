#include "compute/vulkan/api.h"

#include <fmt/core.h>

#include <algorithm>

#include "compute/vulkan/matrix_units.h"
#include "platform/process.h"
#include "platform/shared_library.h"

namespace plumb::vulkan {
namespace {

Finding no_vulkan(std::string message, Evidence evidence = {}) {
  return failure(
      Code::device_unavailable, std::move(message), std::move(evidence),
      "install the GPU's Vulkan driver (Debian: libvulkan1, and mesa-vulkan-drivers or "
      "nvidia-vulkan-icd; Windows: the driver of the GPU's maker), or use --devices cpu");
}

Result<Api> load_api() {
  const auto address_of = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      find_library_function(vulkan_loader, "vkGetInstanceProcAddr"));
  if (address_of == nullptr) return no_vulkan("there is no Vulkan loader on this machine");
  const auto create =
      reinterpret_cast<PFN_vkCreateInstance>(address_of(nullptr, "vkCreateInstance"));
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "plumb",
                                      .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                    .pApplicationInfo = &application};
  Api api{.address_of = address_of};
  const VkResult result =
      create == nullptr ? VK_ERROR_INITIALIZATION_FAILED : create(&wanted, nullptr, &api.instance);
  if (result != VK_SUCCESS) {
    return no_vulkan("no Vulkan driver works on this machine", {{"result", result_name(result)}});
  }
#define LOAD(name)                                                                 \
  api.name = reinterpret_cast<PFN_vk##name>(address_of(api.instance, "vk" #name)); \
  complete &= api.name != nullptr;
  bool complete = true;
  PLUMB_VULKAN_FUNCTIONS(LOAD)
#undef LOAD
  if (!complete) return no_vulkan("the Vulkan loader is older than version 1.1");
  return api;
}

std::string version_text(uint32_t version) {
  return fmt::format("{}.{}.{}", VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version),
                     VK_API_VERSION_PATCH(version));
}

// Prefers a compute-only queue family, which does not compete with the desktop.
std::optional<uint32_t> compute_family(const Api& vk, VkPhysicalDevice device) {
  const auto families = listed<VkQueueFamilyProperties>([&](uint32_t* count, auto items) {
    vk.GetPhysicalDeviceQueueFamilyProperties(device, count, items);
  });
  std::optional<uint32_t> best;
  for (uint32_t i = 0; i < families.size(); ++i) {
    const VkQueueFlags flags = families[i].queueFlags;
    if ((flags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    if ((flags & VK_QUEUE_GRAPHICS_BIT) == 0) return i;
    best = best.value_or(i);
  }
  return best;
}

void read_memory(const Api& vk, bool has_budget, PhysicalGpu& gpu) {
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
      .pNext = has_budget ? &budget : nullptr};
  vk.GetPhysicalDeviceMemoryProperties2(gpu.handle, &memory);
  gpu.memory = memory.memoryProperties;
  for (uint32_t i = 0; i < gpu.memory.memoryHeapCount; ++i) {
    const VkMemoryHeap& heap = gpu.memory.memoryHeaps[i];
    const uint64_t free =
        has_budget ? budget.heapBudget[i] - std::min(budget.heapBudget[i], budget.heapUsage[i])
                   : heap.size;
    // An integrated GPU's device-local heap is often a small part of the memory that it can use.
    if (gpu.info.kind != GpuKind::discrete) {
      gpu.info.memory_bytes += heap.size;
      gpu.info.free_bytes += free;
    } else if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0 &&
               heap.size > gpu.info.memory_bytes) {
      gpu.info.memory_bytes = heap.size;
      gpu.info.free_bytes = free;
    }
  }
}

void read_features(const Api& vk, bool knows_dot_products, PhysicalGpu& gpu) {
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceFeatures2 features{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = knows_dot_products ? &dots : nullptr};
  vk.GetPhysicalDeviceFeatures2(gpu.handle, &features);
  gpu.has_f64 = features.features.shaderFloat64 == VK_TRUE;
  gpu.has_packed_dots = dots.shaderIntegerDotProduct == VK_TRUE;
}

PhysicalGpu describe(const Api& vk, VkPhysicalDevice handle, uint32_t index) {
  PhysicalGpu gpu{.handle = handle};
  vk.GetPhysicalDeviceProperties(handle, &gpu.properties);
  const VkPhysicalDeviceProperties& properties = gpu.properties;
  GpuInfo& info = gpu.info;
  info = {index, properties.deviceName, fmt::format("version {:#x}", properties.driverVersion),
          version_text(properties.apiVersion)};
  if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU)
    info.kind = GpuKind::integrated;
  if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) info.kind = GpuKind::software;
  if (properties.apiVersion < VK_API_VERSION_1_1) {
    info.unusable = "it lacks Vulkan 1.1";
    return gpu;
  }
  const auto extensions = listed<VkExtensionProperties>([&](uint32_t* count, auto items) {
    vk.EnumerateDeviceExtensionProperties(handle, nullptr, count, items);
  });
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(extensions,
                               [&](const auto& each) { return each.extensionName == name; });
  };
  VkPhysicalDeviceDriverProperties driver{.sType =
                                              VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
  const bool names_driver =
      properties.apiVersion >= VK_API_VERSION_1_2 || has("VK_KHR_driver_properties");
  VkPhysicalDeviceSubgroupProperties subgroup{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
      .pNext = names_driver ? &driver : nullptr};
  VkPhysicalDeviceProperties2 more{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                   .pNext = &subgroup};
  vk.GetPhysicalDeviceProperties2(handle, &more);
  if (names_driver) info.driver = fmt::format("{} {}", +driver.driverName, +driver.driverInfo);
  info.subgroup_size = subgroup.subgroupSize;
  gpu.is_portability_subset = has("VK_KHR_portability_subset");
  read_memory(vk, has("VK_EXT_memory_budget"), gpu);
  if (!plain_forms_asked()) read_features(vk, has("VK_KHR_shader_integer_dot_product"), gpu);
  if (!plain_forms_asked() && std::ranges::all_of(matrix_extensions, has))
    gpu.matrix_shape = int8_matrix_shape(vk, handle);

  const std::optional<uint32_t> family = compute_family(vk, handle);
  gpu.queue_family = family.value_or(0);
  if (!family) info.unusable = "it cannot compute";
  if (properties.limits.maxPerStageDescriptorStorageBuffers < binding_count) {
    info.unusable = fmt::format("its shaders cannot bind {} buffers", binding_count);
  }
  return gpu;
}

}  // namespace

bool plain_forms_asked() { return environment_variable("PLUMB_VULKAN_FORMS") == "plain"; }

Result<const Api*> vulkan_api() {
  static const Result<Api> api = load_api();
  if (!api.ok()) return api.status();
  return &*api;
}

Result<std::vector<PhysicalGpu>> physical_gpus() {
  const Api& vk = *TRY(vulkan_api());
  const auto handles = listed<VkPhysicalDevice>([&](uint32_t* count, auto items) {
    if (vk.EnumeratePhysicalDevices(vk.instance, count, items) < 0) *count = 0;
  });
  if (handles.empty()) return no_vulkan("the Vulkan drivers find no device");
  std::vector<PhysicalGpu> gpus;
  gpus.reserve(handles.size());
  for (VkPhysicalDevice handle : handles) {
    gpus.push_back(describe(vk, handle, static_cast<uint32_t>(gpus.size())));
  }
  return gpus;
}

Result<std::vector<GpuInfo>> list_gpus() {
  const std::vector<PhysicalGpu> gpus = TRY(physical_gpus());
  std::vector<GpuInfo> infos;
  infos.reserve(gpus.size());
  for (const PhysicalGpu& gpu : gpus) infos.push_back(gpu.info);
  return infos;
}

std::string result_name(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "VK_ERROR_OUT_OF_HOST_MEMORY";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "VK_ERROR_OUT_OF_DEVICE_MEMORY";
    case VK_ERROR_INITIALIZATION_FAILED: return "VK_ERROR_INITIALIZATION_FAILED";
    case VK_ERROR_DEVICE_LOST: return "VK_ERROR_DEVICE_LOST";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "VK_ERROR_INCOMPATIBLE_DRIVER";
    case VK_ERROR_TOO_MANY_OBJECTS: return "VK_ERROR_TOO_MANY_OBJECTS";
    default: return fmt::format("VkResult {}", static_cast<int>(result));
  }
}

}  // namespace plumb::vulkan

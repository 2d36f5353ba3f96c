// A Vulkan layer that makes a sound driver faulty. faulty_device.h lists its settings.
#include "conformance/scenarios/gpu_faults/faulty_device.h"
// After that header, which turns the prototypes off.
#include <vulkan/vk_layer.h>

#include <cstring>
#include <mutex>
#include <string_view>
#include <tuple>

namespace plumb::gpu_faults {
namespace {

struct Link {
  FaultyDevice faults;
  VkDevice device;
  PFN_vkGetDeviceProcAddr next_address;
  std::map<VkPipeline, bool> is_picked = {};
  std::map<VkCommandBuffer, VkPipeline> bound_pipeline = {};
};

struct Layer {
  std::mutex mutex;  // Never held while the driver runs.
  VkInstance instance = VK_NULL_HANDLE;
  PFN_vkGetInstanceProcAddr next_address = nullptr;
  PFN_vkGetPhysicalDeviceProperties next_properties = nullptr;
  PFN_vkGetPhysicalDeviceProperties2 next_properties2 = nullptr;
  int64_t devices_made = 0;
  std::map<void*, Link> links;
};

Layer& layer() {
  static auto* const only = new Layer;  // Must outlive the program's own static objects.
  return *only;
}

// A device, its queues and its command buffers all start with the same pointer.
void* key_of(void* handle) { return *static_cast<void**>(handle); }

// The state of a handle's device, locked until the end of the expression.
class Locked {
 public:
  explicit Locked(void* handle) : lock_(layer().mutex), link_(layer().links.at(key_of(handle))) {}
  Link* operator->() const { return &link_; }

 private:
  std::lock_guard<std::mutex> lock_;
  Link& link_;
};

template <class Function>
Function next_function(void* handle, const char* name) {
  const Locked link(handle);
  return reinterpret_cast<Function>(link->next_address(link->device, name));
}

#define NEXT(name, handle) next_function<PFN_##name>(handle, #name)
#define NEXT_OF_INSTANCE(name) \
  reinterpret_cast<PFN_##name>(layer().next_address(layer().instance, #name))

VkResult planned_result() { return static_cast<VkResult>(number("result")); }

// Vulkan leaves the output of a failed call undefined, so nothing may rely on it.
template <class Output>
void leave_rubbish(Output /*not_an_output*/) {}
template <class Object>
void leave_rubbish(Object** handle) {
  std::memset(static_cast<void*>(handle), 0x5A, sizeof(void*));
}

template <class Name, class Handle, class... Arguments>
VkResult fail_or_pass_on(Handle handle, Arguments... arguments) {
  const char* const name = Name()();
  if (!Locked(handle)->faults.goes_wrong(name)) {
    return next_function<VkResult (*)(Handle, Arguments...)>(handle, name)(handle, arguments...);
  }
  leave_rubbish(std::get<sizeof...(Arguments)>(std::tuple(handle, arguments...)));
  return planned_result();
}

VkResult bind_memory(VkDevice device, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset) {
  if (Locked(device)->faults.goes_wrong("vkBindBufferMemory")) return planned_result();
  Locked(device)->faults.bound(buffer, memory);
  return NEXT(vkBindBufferMemory, device)(device, buffer, memory, offset);
}

VkResult map_memory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize bytes,
                    VkMemoryMapFlags flags, void** address) {
  if (Locked(device)->faults.goes_wrong("vkMapMemory")) return planned_result();
  const VkResult result = NEXT(vkMapMemory, device)(device, memory, offset, bytes, flags, address);
  if (result == VK_SUCCESS) Locked(device)->faults.mapped(memory, *address);
  return result;
}

void copy_buffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                 const VkBufferCopy* regions) {
  Locked(commands)->faults.record_copy(commands, from, to, {regions, count});
  NEXT(vkCmdCopyBuffer, commands)(commands, from, to, count, regions);
}

VkResult begin_commands(VkCommandBuffer commands, const VkCommandBufferBeginInfo* how) {
  if (Locked(commands)->faults.goes_wrong("vkBeginCommandBuffer")) return planned_result();
  Locked(commands)->faults.begin(commands);
  return NEXT(vkBeginCommandBuffer, commands)(commands, how);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* work, VkFence fence) {
  if (Locked(queue)->faults.goes_wrong("vkQueueSubmit")) return planned_result();
  Locked(queue)->faults.submit(work->pCommandBuffers[0]);
  return NEXT(vkQueueSubmit, queue)(queue, count, work, fence);
}

VkResult wait_for_fences(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all,
                         uint64_t timeout) {
  const VkResult result = NEXT(vkWaitForFences, device)(device, count, fences, all, timeout);
  const Locked link(device);
  link->faults.work_has_ended();
  return link->faults.goes_wrong("vkWaitForFences") ? planned_result() : result;
}

VkResult create_pipeline(VkDevice device, VkPipelineCache cache, uint32_t count,
                         const VkComputePipelineCreateInfo* wanted,
                         const VkAllocationCallbacks* allocator, VkPipeline* made) {
  if (count != 1) return VK_ERROR_UNKNOWN;
  if (Locked(device)->faults.goes_wrong("vkCreateComputePipelines")) return planned_result();
  VkSpecializationInfo special = *wanted->stage.pSpecializationInfo;
  const auto* given = static_cast<const uint32_t*>(special.pData);
  std::vector<uint32_t> constants(given, given + special.mapEntryCount);
  const bool is_picked = Locked(device)->faults.compile(constants);
  special.pData = constants.data();
  VkComputePipelineCreateInfo changed = *wanted;
  changed.stage.pSpecializationInfo = &special;
  const VkResult result =
      NEXT(vkCreateComputePipelines, device)(device, cache, 1, &changed, allocator, made);
  Locked(device)->is_picked[*made] = is_picked;
  return result;
}

void bind_pipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
  Locked(commands)->bound_pipeline[commands] = pipeline;
  NEXT(vkCmdBindPipeline, commands)(commands, point, pipeline);
}

void push_constants(VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
                    uint32_t offset, uint32_t bytes, const void* values) {
  std::vector<uint32_t> words(bytes / sizeof(uint32_t));
  std::memcpy(words.data(), values, bytes);
  const int64_t nudged = number("nudge", -1);
  for (uint32_t& word : words) {
    if (int64_t{word} == nudged) ++word;
  }
  NEXT(vkCmdPushConstants, commands)(commands, layout, stages, offset, bytes, words.data());
}

void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  if (const Locked link(commands);
      link->is_picked[link->bound_pipeline[commands]] && link->faults.skips_dispatch()) {
    return;
  }
  NEXT(vkCmdDispatch, commands)(commands, x, y, z);
}

void disguise(VkPhysicalDeviceProperties& properties) {
  if (number("discrete") != 0) properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

void get_properties(VkPhysicalDevice gpu, VkPhysicalDeviceProperties* properties) {
  layer().next_properties(gpu, properties);
  disguise(*properties);
}

void get_properties2(VkPhysicalDevice gpu, VkPhysicalDeviceProperties2* properties) {
  layer().next_properties2(gpu, properties);
  disguise(properties->properties);
}

// Takes this layer's entry off the loader's list of those that follow.
template <class Chain>
auto take_link(const void* extensions, VkStructureType type) {
  auto* chain = static_cast<Chain*>(const_cast<void*>(extensions));
  while (chain->sType != type || chain->function != VK_LAYER_LINK_INFO) {
    extensions = chain->pNext;
    chain = static_cast<Chain*>(const_cast<void*>(extensions));
  }
  const auto link = *chain->u.pLayerInfo;
  chain->u.pLayerInfo = link.pNext;
  return link;
}

VkResult create_instance(const VkInstanceCreateInfo* wanted, const VkAllocationCallbacks* allocator,
                         VkInstance* made) {
  layer().next_address = take_link<VkLayerInstanceCreateInfo>(
                             wanted->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                             .pfnNextGetInstanceProcAddr;
  const VkResult result = NEXT_OF_INSTANCE(vkCreateInstance)(wanted, allocator, made);
  if (result != VK_SUCCESS) return result;
  layer().instance = *made;
  layer().next_properties = NEXT_OF_INSTANCE(vkGetPhysicalDeviceProperties);
  layer().next_properties2 = NEXT_OF_INSTANCE(vkGetPhysicalDeviceProperties2);
  return result;
}

VkResult create_device(VkPhysicalDevice gpu, const VkDeviceCreateInfo* wanted,
                       const VkAllocationCallbacks* allocator, VkDevice* made) {
  const VkLayerDeviceLink next = take_link<VkLayerDeviceCreateInfo>(
      wanted->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  FaultyDevice faults(++layer().devices_made);  // The loader makes one device at a time.
  if (faults.goes_wrong("vkCreateDevice")) return planned_result();
  const auto create = reinterpret_cast<PFN_vkCreateDevice>(
      next.pfnNextGetInstanceProcAddr(layer().instance, "vkCreateDevice"));
  const VkResult result = create(gpu, wanted, allocator, made);
  if (result != VK_SUCCESS) return result;
  const std::lock_guard lock(layer().mutex);
  layer().links.insert_or_assign(key_of(*made),
                                 Link{std::move(faults), *made, next.pfnNextGetDeviceProcAddr});
  return result;
}

#define HOOK(name, ...) \
  {#name, reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_##name>(__VA_ARGS__))}
#define MAY_FAIL(name) HOOK(name, fail_or_pass_on<decltype([] { return #name; })>)

struct Hook {
  std::string_view name;
  PFN_vkVoidFunction function;
};

PFN_vkVoidFunction device_address(VkDevice device, const char* name);
PFN_vkVoidFunction instance_address(VkInstance instance, const char* name);

const Hook device_hooks[] = {
    HOOK(vkGetDeviceProcAddr, device_address),
    HOOK(vkBeginCommandBuffer, begin_commands),
    HOOK(vkBindBufferMemory, bind_memory),
    HOOK(vkCmdBindPipeline, bind_pipeline),
    HOOK(vkCmdCopyBuffer, copy_buffer),
    HOOK(vkCmdDispatch, dispatch),
    HOOK(vkCmdPushConstants, push_constants),
    HOOK(vkCreateComputePipelines, create_pipeline),
    HOOK(vkMapMemory, map_memory),
    HOOK(vkQueueSubmit, submit),
    HOOK(vkWaitForFences, wait_for_fences),
    MAY_FAIL(vkAllocateCommandBuffers),
    MAY_FAIL(vkAllocateDescriptorSets),
    MAY_FAIL(vkAllocateMemory),
    MAY_FAIL(vkCreateBuffer),
    MAY_FAIL(vkCreateCommandPool),
    MAY_FAIL(vkCreateDescriptorPool),
    MAY_FAIL(vkCreateDescriptorSetLayout),
    MAY_FAIL(vkCreateFence),
    MAY_FAIL(vkCreatePipelineCache),
    MAY_FAIL(vkCreatePipelineLayout),
    MAY_FAIL(vkCreateShaderModule),
    MAY_FAIL(vkEndCommandBuffer),
    MAY_FAIL(vkResetCommandPool),
    MAY_FAIL(vkResetFences),
};

const Hook instance_hooks[] = {
    HOOK(vkGetInstanceProcAddr, instance_address),
    HOOK(vkCreateDevice, create_device),
    HOOK(vkCreateInstance, create_instance),
    HOOK(vkGetPhysicalDeviceProperties, get_properties),
    HOOK(vkGetPhysicalDeviceProperties2, get_properties2),
};

PFN_vkVoidFunction device_address(VkDevice device, const char* name) {
  for (const Hook& hook : device_hooks) {
    if (hook.name == name) return hook.function;
  }
  return next_function<PFN_vkVoidFunction>(device, name);
}

PFN_vkVoidFunction instance_address(VkInstance instance, const char* name) {
  for (const Hook& hook : instance_hooks) {
    if (hook.name == name) return hook.function;
  }
  return layer().next_address != nullptr ? layer().next_address(instance, name) : nullptr;
}

}  // namespace
}  // namespace plumb::gpu_faults

extern "C" VkResult vkNegotiateLoaderLayerInterfaceVersion(
    VkNegotiateLayerInterface* pVersionStruct) {
  pVersionStruct->loaderLayerInterfaceVersion = 2;
  pVersionStruct->pfnGetInstanceProcAddr = plumb::gpu_faults::instance_address;
  pVersionStruct->pfnGetDeviceProcAddr = plumb::gpu_faults::device_address;
  pVersionStruct->pfnGetPhysicalDeviceProcAddr = nullptr;
  return VK_SUCCESS;
}

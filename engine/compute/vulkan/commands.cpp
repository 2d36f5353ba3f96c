#include "compute/vulkan/commands.h"

#include <algorithm>

namespace plumb::vulkan {
namespace {

constexpr VkPipelineStageFlags own_stages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags own_writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags own_reads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

}  // namespace

Commands::~Commands() {
  if (context_.is_stuck()) return;
  vk_.DestroyCommandPool(context_.device, pool_, nullptr);
  vk_.DestroyFence(context_.device, fence_, nullptr);
  for (VkDescriptorPool pool : set_pools_)
    vk_.DestroyDescriptorPool(context_.device, pool, nullptr);
}

Status Commands::start() {
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
                                     .queueFamilyIndex = context_.gpu.queue_family};
  TRY(context_.create(vk_.CreateCommandPool, "vkCreateCommandPool", pool, pool_));
  const VkCommandBufferAllocateInfo buffer{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = pool_,
                                           .commandBufferCount = 1};
  TRY(context_.check(vk_.AllocateCommandBuffers(context_.device, &buffer, &buffer_),
                     "vkAllocateCommandBuffers"));
  const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  return context_.create(vk_.CreateFence, "vkCreateFence", fence, fence_);
}

Status Commands::begin() {
  const VkCommandBufferBeginInfo once{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  TRY(context_.check(vk_.ResetCommandPool(context_.device, pool_, 0), "vkResetCommandPool"));
  TRY(context_.check(vk_.BeginCommandBuffer(buffer_, &once), "vkBeginCommandBuffer"));
  recording_ = true;
  return {};
}

Status Commands::run() {
  recording_ = false;
  barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  TRY(context_.check(vk_.EndCommandBuffer(buffer_), "vkEndCommandBuffer"));
  return context_.submit_and_wait(buffer_, fence_);
}

void Commands::end_group() {
  if (--open_groups_ == 0) group_has_waited_ = false;
}

void Commands::barrier(VkPipelineStageFlags stages, VkAccessFlags access) {
  const VkMemoryBarrier all{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                            .srcAccessMask = own_writes,
                            .dstAccessMask = access};
  vk_.CmdPipelineBarrier(buffer_, own_stages, stages, 0, 1, &all, 0, nullptr, 0, nullptr);
}

void Commands::wait_for_earlier() {
  if (!group_has_waited_) barrier(own_stages, own_reads | own_writes);
  group_has_waited_ = open_groups_ != 0;
}

Status Commands::dispatch(const Kernel& kernel, const Bindings& bindings,
                          std::span<const uint32_t> parameters, Groups groups) {
  for (size_t i = 0; i < groups.size(); ++i) {
    const uint32_t limit = context_.gpu.properties.limits.maxComputeWorkGroupCount[i];
    if (groups[i] <= limit) continue;
    return context_.fault(Code::limit_exceeded, "a dispatch exceeds its limit on workgroups",
                          {{"groups", groups[i]}, {"limit", limit}}, "lower --batch");
  }
  VkPipeline pipeline = TRY(context_.pipeline(kernel));
  VkDescriptorSet set = TRY(set_for(bindings));
  uint32_t words[parameter_words] = {};
  std::ranges::copy(parameters, words);
  wait_for_earlier();
  vk_.CmdBindPipeline(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  vk_.CmdBindDescriptorSets(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, context_.layout, 0, 1, &set, 0,
                            nullptr);
  vk_.CmdPushConstants(buffer_, context_.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(words),
                       words);
  vk_.CmdDispatch(buffer_, static_cast<uint32_t>(groups[0]), static_cast<uint32_t>(groups[1]),
                  static_cast<uint32_t>(groups[2]));
  return {};
}

void Commands::copy(VkBuffer from, VkBuffer to, std::span<const VkBufferCopy> regions) {
  wait_for_earlier();
  vk_.CmdCopyBuffer(buffer_, from, to, static_cast<uint32_t>(regions.size()), regions.data());
}

void Commands::fill_with_zeros(Span span) {
  wait_for_earlier();
  vk_.CmdFillBuffer(buffer_, span.buffer, span.offset, span.bytes, 0);
}

Result<VkDescriptorSet> Commands::set_for(const Bindings& bindings) {
  constexpr uint32_t sets_in_pool = 256;
  if (const auto known = sets_.find(bindings); known != sets_.end()) return known->second;
  if (sets_.size() == sets_in_pool * set_pools_.size()) {
    const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                    sets_in_pool * binding_count};
    const VkDescriptorPoolCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                            .maxSets = sets_in_pool,
                                            .poolSizeCount = 1,
                                            .pPoolSizes = &size};
    VkDescriptorPool pool = VK_NULL_HANDLE;
    TRY(context_.create(vk_.CreateDescriptorPool, "vkCreateDescriptorPool", wanted, pool));
    set_pools_.push_back(pool);
  }
  const VkDescriptorSetAllocateInfo one{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                        .descriptorPool = set_pools_.back(),
                                        .descriptorSetCount = 1,
                                        .pSetLayouts = &context_.set_layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  TRY(context_.check(vk_.AllocateDescriptorSets(context_.device, &one, &set),
                     "vkAllocateDescriptorSets"));
  VkDescriptorBufferInfo buffers[binding_count];
  VkWriteDescriptorSet writes[binding_count];
  for (uint32_t i = 0; i < binding_count; ++i) {
    const Span& span = bindings[i].bytes != 0 ? bindings[i] : bindings[1];
    buffers[i] = {span.buffer, span.offset, span.bytes};
    writes[i] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                 .dstSet = set,
                 .dstBinding = i,
                 .descriptorCount = 1,
                 .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                 .pBufferInfo = &buffers[i]};
  }
  vk_.UpdateDescriptorSets(context_.device, binding_count, writes, 0, nullptr);
  sets_[bindings] = set;
  return set;
}

}  // namespace plumb::vulkan

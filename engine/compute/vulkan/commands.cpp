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

Status Commands::start(std::array<Span, 2> unused) {
  unused_ = unused;
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .queueFamilyIndex = context_.gpu.queue_family};
  TRY(context_.create(vk_.CreateCommandPool, "vkCreateCommandPool", pool, pool_));
  const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  return context_.create(vk_.CreateFence, "vkCreateFence", fence, fence_);
}

Status Commands::run(const std::vector<Command>& commands) {
  auto known = recordings_.find(commands);
  if (known == recordings_.end()) {
    const Recording recording = TRY(record(commands));
    known = recordings_.emplace(commands, recording).first;
    recorded_commands_ += commands.size();
    context_.count({.recordings = 1});
  }
  context_.count(known->second.work);
  return context_.submit_and_wait(known->second.buffer, fence_);
}

// The limits leave room for a token of a deep model that waits for other shards in every layer.
Result<VkCommandBuffer> Commands::unused_buffer() {
  if (recordings_.size() >= 512 || recorded_commands_ >= 8192) {
    recordings_.clear();
    recorded_commands_ = 0;
    TRY(context_.check(vk_.ResetCommandPool(context_.device, pool_, 0), "vkResetCommandPool"));
  }
  if (buffers_.size() == recordings_.size()) {
    const VkCommandBufferAllocateInfo one{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                          .commandPool = pool_,
                                          .commandBufferCount = 1};
    VkCommandBuffer made = VK_NULL_HANDLE;
    TRY(context_.check(vk_.AllocateCommandBuffers(context_.device, &one, &made),
                       "vkAllocateCommandBuffers"));
    buffers_.push_back(made);
  }
  return buffers_[recordings_.size()];
}

Result<Commands::Recording> Commands::record(const std::vector<Command>& commands) {
  Recording made{TRY(unused_buffer())};
  const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  TRY(context_.check(vk_.BeginCommandBuffer(made.buffer, &begin), "vkBeginCommandBuffer"));
  barrier(own_stages, own_reads | own_writes, made);  // For earlier submissions.
  for (const Command& command : commands)
    TRY(std::visit([&](const auto& each) { return add(each, made); }, command));
  barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT, made);
  TRY(context_.check(vk_.EndCommandBuffer(made.buffer), "vkEndCommandBuffer"));
  return made;
}

void Commands::barrier(VkPipelineStageFlags stages, VkAccessFlags access, Recording& to) {
  const VkMemoryBarrier all{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                            .srcAccessMask = own_writes,
                            .dstAccessMask = access};
  vk_.CmdPipelineBarrier(to.buffer, own_stages, stages, 0, 1, &all, 0, nullptr, 0, nullptr);
  since_barrier_.clear();
  ++to.work.barriers;
}

void Commands::wait_for_conflicts(std::span<const Access> accesses, Recording& to) {
  const auto conflict = [](const Access& a, const Access& b) {
    if (a.writes && b.writes && a.disjoint_set != 0 && a.disjoint_set == b.disjoint_set)
      return false;
    return (a.writes || b.writes) && a.span.buffer == b.span.buffer &&
           a.span.offset < b.span.offset + b.span.bytes &&
           b.span.offset < a.span.offset + a.span.bytes;
  };
  if (std::ranges::find_first_of(since_barrier_, accesses, conflict) != since_barrier_.end())
    barrier(own_stages, own_reads | own_writes, to);
  since_barrier_.insert(since_barrier_.end(), accesses.begin(), accesses.end());
}

Status Commands::add(const Dispatch& dispatch, Recording& to) {
  const Groups& groups = dispatch.groups;
  for (size_t i = 0; i < groups.size(); ++i) {
    const uint32_t limit = context_.gpu.properties.limits.maxComputeWorkGroupCount[i];
    if (groups[i] <= limit) continue;
    return context_.fault(Code::limit_exceeded, "a dispatch exceeds its limit on workgroups",
                          {{"groups", groups[i]}, {"limit", limit}}, "lower --batch");
  }
  const Pipeline pipeline = TRY(context_.pipeline(dispatch.kernel));
  VkDescriptorSet set = TRY(set_for(dispatch.bindings, pipeline.access));
  // The status is changed only by atomics, which need no order among themselves.
  std::vector<Access> accesses = {{dispatch.bindings[0].span, false}};
  for (uint32_t i = 1; i < binding_count; ++i) {
    const Binding& binding = dispatch.bindings[i];
    accesses.push_back(
        {binding.span, (pipeline.access.writes >> i & 1) != 0, dispatch.disjoint_set});
    if ((pipeline.access.reads >> i & 1) != 0) to.work.bytes_read += binding.used_bytes;
  }
  wait_for_conflicts(accesses, to);
  vk_.CmdBindPipeline(to.buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle);
  vk_.CmdBindDescriptorSets(to.buffer, VK_PIPELINE_BIND_POINT_COMPUTE, context_.layout, 0, 1, &set,
                            0, nullptr);
  vk_.CmdPushConstants(to.buffer, context_.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       sizeof(dispatch.parameters), dispatch.parameters.data());
  vk_.CmdDispatch(to.buffer, static_cast<uint32_t>(groups[0]), static_cast<uint32_t>(groups[1]),
                  static_cast<uint32_t>(groups[2]));
  ++to.work.dispatches;
  return {};
}

Status Commands::add(const Copy& copy, Recording& to) {
  const auto at = [](const Words& words, uint64_t row) {
    return words.span.offset + 4 * (words.first + row * words.stride);
  };
  const Words& from = copy.from;
  const bool is_one_piece = from.stride == from.columns && copy.to.stride == from.columns;
  std::vector<VkBufferCopy> regions(is_one_piece ? 1 : from.rows);
  for (size_t row = 0; row < regions.size(); ++row)
    regions[row] = {at(from, row), at(copy.to, row),
                    4 * from.columns * (is_one_piece ? from.rows : 1)};
  const Access accesses[] = {{from.span, false}, {copy.to.span, true}};
  wait_for_conflicts(accesses, to);
  vk_.CmdCopyBuffer(to.buffer, from.span.buffer, copy.to.span.buffer,
                    static_cast<uint32_t>(regions.size()), regions.data());
  to.work.bytes_read += 4 * from.columns * from.rows;
  return {};
}

Status Commands::add(const FillWithZeros& fill, Recording& to) {
  const Access accesses[] = {{fill.span, true}};
  wait_for_conflicts(accesses, to);
  vk_.CmdFillBuffer(to.buffer, fill.span.buffer, fill.span.offset, fill.span.bytes, 0);
  return {};
}

Result<VkDescriptorSet> Commands::set_for(const Bindings& bindings, BufferAccess access) {
  constexpr uint32_t sets_in_pool = 256;
  std::array<Span, binding_count> spans;
  for (uint32_t i = 0; i < binding_count; ++i)
    spans[i] = bindings[i].span.bytes != 0 ? bindings[i].span : unused_[access.writes >> i & 1];
  if (const auto known = sets_.find(spans); known != sets_.end()) return known->second;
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
    buffers[i] = {spans[i].buffer, spans[i].offset, spans[i].bytes};
    writes[i] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                 .dstSet = set,
                 .dstBinding = i,
                 .descriptorCount = 1,
                 .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                 .pBufferInfo = &buffers[i]};
  }
  vk_.UpdateDescriptorSets(context_.device, binding_count, writes, 0, nullptr);
  sets_[spans] = set;
  return set;
}

}  // namespace plumb::vulkan

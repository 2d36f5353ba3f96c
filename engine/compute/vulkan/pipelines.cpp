// The half of the Context that compiles the embedded shaders, and keeps the result on disk.
#include "base/hash.h"
#include "compute/vulkan/context.h"
#include "compute/vulkan/spirv.h"
#include "compute/vulkan/strict_spirv.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb::vulkan {
namespace {

constexpr uint64_t largest_cache_bytes = 256 << 20;

constexpr uint32_t variants_by_shader[] = {
#define SHADER(name, variants) variants,
#include "compute/vulkan/shaders/list.inc"
#undef SHADER
};

std::string checksum_of(std::string_view data) { return format_hash(hash_bytes(bytes_of(data))); }

// Returns the cache only if its checksum matches, since drivers crash on damaged ones.
std::string sealed_content(const std::string& path) {
  if (!regular_file_size(path)) return "";
  const Result<std::string> file = read_stream(path, largest_cache_bytes);
  const size_t seal_bytes = checksum_of("").size();
  if (!file.ok() || file->size() < seal_bytes) return "";
  std::string data = file->substr(seal_bytes);
  return file->starts_with(checksum_of(data)) ? data : "";
}

}  // namespace

std::optional<std::string> Context::cache_path() const {
  const std::optional<std::string> folder = user_cache_folder("pipelines-v1");
  if (!folder) return std::nullopt;
  const uint64_t build = hash_bytes(std::as_bytes(std::span(gpu.properties.pipelineCacheUUID)));
  return join_path(*folder, format_hash(hash_bytes(bytes_of(info().name + info().driver), build)));
}

Status Context::open_pipeline_cache() {
  const std::optional<std::string> path = cache_path();
  const std::string data = path ? sealed_content(*path) : "";
  const VkPipelineCacheCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                         .initialDataSize = data.size(),
                                         .pInitialData = data.data()};
  return create(vk.CreatePipelineCache, "vkCreatePipelineCache", wanted, cache_);
}

// Failing only makes the next start slower.
void Context::save_pipelines() {
  const std::lock_guard lock(mutex_);
  if (saved_pipelines_ == pipelines_.size()) return;
  saved_pipelines_ = pipelines_.size();
  const std::optional<std::string> path = cache_path();
  size_t size = 0;
  if (!path || vk.GetPipelineCacheData(device, cache_, &size, nullptr) != VK_SUCCESS ||
      size > largest_cache_bytes / 2) {
    return;
  }
  std::string data(size, '\0');
  if (vk.GetPipelineCacheData(device, cache_, &size, data.data()) != VK_SUCCESS) return;
  data.resize(size);
  if (sealed_content(*path).size() == size) return;
  if (make_folders(parent_path(*path)).ok()) {
    static_cast<void>(write_cache_file(*path, checksum_of(data) + data));
  }
}

Result<VkPipeline> Context::pipeline(const Kernel& kernel) {
  const std::lock_guard lock(mutex_);
  if (const auto known = pipelines_.find(kernel); known != pipelines_.end()) return known->second;
  std::vector<VkSpecializationMapEntry> entries(kernel.constants.size());
  for (uint32_t i = 0; i < entries.size(); ++i) entries[i] = {i, 4 * i, 4};
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                       4 * entries.size(), kernel.constants.data()};
  const auto index = static_cast<size_t>(kernel.shader);
  const uint32_t variant = kernel.variant.value_or(forms_.value_or(Forms()).variant());
  const std::vector<uint32_t> code =
      with_strict_arithmetic(spirv_by_shader[index][variant % variants_by_shader[index]]);
  const VkShaderModuleCreateInfo source{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = 4 * code.size(),
                                        .pCode = code.data()};
  VkShaderModule shader = VK_NULL_HANDLE;
  TRY(create(vk.CreateShaderModule, "vkCreateShaderModule", source, shader));
  const VkComputePipelineCreateInfo wanted{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = shader,
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = layout};
  VkPipeline compiled = VK_NULL_HANDLE;
  const VkResult result = vk.CreateComputePipelines(device, cache_, 1, &wanted, nullptr, &compiled);
  vk.DestroyShaderModule(device, shader, nullptr);
  TRY(check(result, "vkCreateComputePipelines"));
  pipelines_[kernel] = compiled;
  return compiled;
}

}  // namespace plumb::vulkan

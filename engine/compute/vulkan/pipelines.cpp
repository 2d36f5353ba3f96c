// The part of the Context that compiles the embedded shaders, and keeps the result on disk.
#include "base/hash.h"
#include "compute/vulkan/context.h"
#include "compute/vulkan/sealed_files.h"
#include "compute/vulkan/shader_code.h"
#include "compute/vulkan/spirv/khr_matrices.h"
#include "compute/vulkan/spirv/strict_arithmetic.h"
#include "platform/cache_files.h"
#include "platform/file.h"

namespace plumb::vulkan {
namespace {

constexpr std::string_view pipelines_folder = "pipelines-v1";

constexpr uint32_t variants_by_shader[] = {
#define SHADER(name, variants) variants,
#include "compute/vulkan/shaders/list.inc"
#undef SHADER
};

}  // namespace

std::optional<std::string> Context::cache_path(std::string_view name) const {
  const std::optional<std::string> folder = user_cache_folder(name);
  if (!folder) return std::nullopt;
  const uint64_t build = hash_bytes(std::as_bytes(std::span(gpu.properties.pipelineCacheUUID)));
  return join_path(*folder, format_hash(hash_bytes(bytes_of(info().name + info().driver), build)));
}

Status Context::open_pipeline_cache() {
  const std::optional<std::string> path = cache_path(pipelines_folder);
  const std::string data = path ? sealed_content(*path) : "";
  const VkPipelineCacheCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                         .initialDataSize = data.size(),
                                         .pInitialData = data.data()};
  return create(vk.CreatePipelineCache, "vkCreatePipelineCache", wanted, cache_);
}

void Context::save_pipelines() {
  const std::lock_guard lock(mutex_);
  if (saved_pipelines_ == pipelines_.size()) return;
  saved_pipelines_ = pipelines_.size();
  const std::optional<std::string> path = cache_path(pipelines_folder);
  size_t size = 0;
  if (!path || vk.GetPipelineCacheData(device, cache_, &size, nullptr) != VK_SUCCESS ||
      size > largest_sealed_bytes / 2) {
    return;
  }
  std::string data(size, '\0');
  if (vk.GetPipelineCacheData(device, cache_, &size, data.data()) != VK_SUCCESS) return;
  data.resize(size);
  if (sealed_content(*path).size() != size) write_sealed(*path, data);
}

Result<Pipeline> Context::pipeline(const Kernel& kernel) {
  const std::lock_guard lock(mutex_);
  if (const auto known = pipelines_.find(kernel); known != pipelines_.end()) return known->second;
  std::vector<VkSpecializationMapEntry> entries(kernel.constants.size());
  for (uint32_t i = 0; i < entries.size(); ++i) entries[i] = {i, 4 * i, 4};
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                       4 * entries.size(), kernel.constants.data()};
  const auto index = static_cast<size_t>(kernel.shader);
  const uint32_t variant = kernel.variant.value_or(forms_.value_or(Forms()).variant());
  const bool has_matrices = kernel.shader == Shader::block_product_matrices;
  std::vector<uint32_t> code =
      with_strict_arithmetic(spirv_by_shader[index][variant % variants_by_shader[index]]);
  if (has_matrices) code = with_khr_matrices(code);
  constexpr VkFlags full_subgroups = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  const VkShaderModuleCreateInfo source{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = 4 * code.size(),
                                        .pCode = code.data()};
  VkShaderModule shader = VK_NULL_HANDLE;
  TRY(create(vk.CreateShaderModule, "vkCreateShaderModule", source, shader));
  const VkComputePipelineCreateInfo wanted{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .flags = has_matrices ? full_subgroups : 0,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = shader,
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = layout};
  VkPipeline compiled = VK_NULL_HANDLE;
  const VkResult result = vk.CreateComputePipelines(device, cache_, 1, &wanted, nullptr, &compiled);
  vk.DestroyShaderModule(device, shader, nullptr);
  TRY(check(result, "vkCreateComputePipelines"));
  return pipelines_[kernel] = {compiled, buffer_access_of(code)};
}

}  // namespace plumb::vulkan

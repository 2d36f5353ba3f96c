#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "compute/vulkan/ops/tilings.h"
#include "compute/vulkan/spirv/buffer_access.h"

namespace plumb::vulkan {

enum class Shader : uint8_t {
#define SHADER(name, variants) name,
#include "compute/vulkan/shaders/list.inc"
#undef SHADER
};

// A shader, and its specialization constants by their ids.
struct Kernel {
  Shader shader;
  std::vector<uint32_t> constants = {};
  std::optional<uint32_t> variant = {};  // If it is not the device's own.

  auto operator<=>(const Kernel&) const = default;
};

struct Pipeline {
  VkPipeline handle = VK_NULL_HANDLE;
  BufferAccess access;
};

// One logical device with its queue and its pipelines. Safe to share between threads.
class Context final : public Gpu, public std::enable_shared_from_this<Context> {
 public:
  Context(const Api& api, PhysicalGpu physical, std::string label);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() override;

  Status start();

  const GpuInfo& info() const override { return gpu.info; }
  std::string arithmetic() const override { return forms_ ? forms_->text() : ""; }
  Result<std::unique_ptr<Device>> open_device(const GpuOptions& options) override;
  Status tune(std::span<const TensorType* const> types, const GpuOptions& options,
              Findings& warnings) override;
  Status tune_all_again(const GpuOptions& options, Findings& warnings) override;
  Json tuned_tilings() const override;
  GpuWork work() const override;
  void count(const GpuWork& more);

  Status check_cache(const CacheShape& shape) const override;
  Status check_buffer(uint64_t bytes) const override;

  const Forms& forms() const { return *forms_; }  // Once a Device has been opened.
  Result<Pipeline> pipeline(const Kernel& kernel);
  void save_pipelines();

  Status submit_and_wait(VkCommandBuffer commands, VkFence fence);

  // A wait for a submission failed. The GPU may still use its objects, so they are never destroyed.
  bool is_stuck() const { return stuck_; }

  uint64_t largest_binding() const;

  // With the device and its driver in the message and the evidence.
  Finding fault(Code code, std::string_view what, Evidence evidence = {},
                std::string fix = {}) const;
  Status check(VkResult result, std::string_view call) const;

  // What a failed call leaves in its output is undefined, so `object` is set only on success.
  template <class Function, class Info, class Object>
  Status create(Function function, std::string_view call, const Info& wanted,
                Object& object) const {
    Object made = VK_NULL_HANDLE;
    TRY(check(function(device, &wanted, nullptr, &made), call));
    object = made;
    return {};
  }

  const Api& vk;
  const PhysicalGpu gpu;
  const std::string label;
  VkDevice device = VK_NULL_HANDLE;
  VkDescriptorSetLayout set_layout = VK_NULL_HANDLE;
  VkPipelineLayout layout = VK_NULL_HANDLE;

 private:
  Status create_device();
  Status create_layouts();
  Status open_pipeline_cache();
  std::optional<std::string> cache_path(std::string_view name, const std::string& key = "") const;
  Status probe(const GpuOptions& options);
  Result<std::unique_ptr<Device>> new_device(const GpuOptions& options, const Tilings& tilings);
  std::optional<std::string> tilings_path() const;
  void load_tilings();
  Status time_tilings(Workload workload, GpuOptions options, double seconds, Findings& warnings);
  void save_tilings() const;

  mutable std::mutex setup_mutex_;  // For these three.
  std::optional<Forms> forms_;
  Tilings tilings_;
  std::set<Workload> tuned_;

  mutable std::mutex mutex_;
  GpuWork work_;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkPipelineCache cache_ = VK_NULL_HANDLE;
  std::map<Kernel, Pipeline> pipelines_;
  size_t saved_pipelines_ = 0;
  std::atomic<bool> stuck_ = false;
};

}  // namespace plumb::vulkan

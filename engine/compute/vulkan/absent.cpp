// For a build without Vulkan.
#include "compute/vulkan/gpu.h"

namespace plumb::vulkan {

Result<std::vector<GpuInfo>> list_gpus() {
  return failure(Code::device_unavailable, "this plumb was built without Vulkan", {},
                 "install libvulkan-dev and glslc, and build it again");
}

Result<std::shared_ptr<Gpu>> open_gpu(uint32_t /*index*/, std::string /*label*/) {
  return list_gpus().status();
}

}  // namespace plumb::vulkan

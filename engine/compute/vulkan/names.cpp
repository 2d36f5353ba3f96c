#include "compute/vulkan/gpu.h"

namespace plumb::vulkan {

std::string_view kind_name(GpuKind kind) {
  constexpr std::string_view names[] = {"discrete", "integrated", "software"};
  return names[static_cast<size_t>(kind)];
}

std::string_view path_name(CopyPath path) { return path == CopyPath::staged ? "staged" : "mapped"; }

}  // namespace plumb::vulkan

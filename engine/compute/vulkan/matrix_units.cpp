#include "compute/vulkan/matrix_units.h"

#include <algorithm>

namespace plumb::vulkan {
namespace {

// VkCooperativeMatrixPropertiesKHR, which Debian 12's headers lack.
struct MatrixProperties {
  static constexpr uint32_t f32 = 1;
  static constexpr uint32_t int8 = 3;
  static constexpr uint32_t int32 = 5;
  static constexpr uint32_t subgroup = 3;

  uint32_t type = 1000506001;
  void* next = nullptr;
  uint32_t m = 0;
  uint32_t n = 0;
  uint32_t k = 0;
  uint32_t a = 0;
  uint32_t b = 0;
  uint32_t c = 0;
  uint32_t result = 0;
  VkBool32 saturates = VK_FALSE;
  uint32_t scope = 0;

  bool multiplies_bytes() const {
    return a == int8 && b == int8 && c == int32 && result == int32 && saturates == VK_FALSE &&
           scope == subgroup;
  }
};

}  // namespace

bool MatrixFeatures::has_all() const {
  return (matrices_.matrices & memory_.vulkanMemoryModel & memory_.vulkanMemoryModelDeviceScope &
          bytes_.shaderInt8 & subgroups_.computeFullSubgroups) == VK_TRUE;
}

std::optional<MatrixShape> int8_matrix_shape(const Api& vk, VkPhysicalDevice device) {
  MatrixFeatures needed(nullptr);
  VkPhysicalDeviceFeatures2 features{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = needed.chain()};
  vk.GetPhysicalDeviceFeatures2(device, &features);
  using List = VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, MatrixProperties*);
  const auto list = reinterpret_cast<List>(
      vk.address_of(vk.instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (!needed.has_all() || list == nullptr) return std::nullopt;

  const auto all = listed<MatrixProperties>([&](uint32_t* count, auto items) {
    if (list(device, count, items) < 0) *count = 0;
  });
  std::optional<MatrixShape> best;
  for (const MatrixProperties& own : all) {
    // The sums of the scaled products are kept in floats of the same shape.
    const bool has_floats = std::ranges::any_of(all, [&](const MatrixProperties& other) {
      return other.m == own.m && other.n == own.n && other.c == MatrixProperties::f32 &&
             other.scope == MatrixProperties::subgroup;
    });
    const bool divides_a_run = own.k == 8 || own.k == 16 || own.k == 32;
    if (!own.multiplies_bytes() || !has_floats || !divides_a_run) continue;
    if (!best || own.m * own.n * own.k > best->m * best->n * best->k) best = {own.m, own.n, own.k};
  }
  return best;
}

}  // namespace plumb::vulkan

#pragma once

#include "compute/vulkan/api.h"

// What block_product_matrices.comp needs of a device.
namespace plumb::vulkan {

constexpr const char* matrix_extensions[] = {
    "VK_KHR_cooperative_matrix", "VK_KHR_vulkan_memory_model", "VK_KHR_shader_float16_int8",
    "VK_EXT_subgroup_size_control"};

// A chain of features, in which those that are needed start as true.
class MatrixFeatures {
 public:
  explicit MatrixFeatures(void* next) { subgroups_.pNext = next; }
  MatrixFeatures(const MatrixFeatures&) = delete;
  MatrixFeatures& operator=(const MatrixFeatures&) = delete;

  void* chain() { return &matrices_; }
  bool has_all() const;

 private:
  // VkPhysicalDeviceCooperativeMatrixFeaturesKHR, which Debian 12's headers lack.
  struct Matrices {
    uint32_t type = 1000506000;
    void* next = nullptr;
    VkBool32 matrices = VK_TRUE;
    VkBool32 robust_access = VK_FALSE;
  };

  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups_{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
      .computeFullSubgroups = VK_TRUE};
  VkPhysicalDeviceShaderFloat16Int8Features bytes_{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES,
      .pNext = &subgroups_,
      .shaderInt8 = VK_TRUE};
  VkPhysicalDeviceVulkanMemoryModelFeatures memory_{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES,
      .pNext = &bytes_,
      .vulkanMemoryModel = VK_TRUE,
      .vulkanMemoryModelDeviceScope = VK_TRUE};
  Matrices matrices_{.next = &memory_};
};

// The largest that suits, if any. The device has all of matrix_extensions.
std::optional<MatrixShape> int8_matrix_shape(const Api& vk, VkPhysicalDevice device);

}  // namespace plumb::vulkan

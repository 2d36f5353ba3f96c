#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plumb::vulkan {

// block_product_matrices.comp, with SPV_KHR_cooperative_matrix in place of NVIDIA's extension. A
// Khronos matrix has a use, which follows from where its type has the constant K, whose id is 16.
std::vector<uint32_t> with_khr_matrices(std::span<const uint32_t> module);

}  // namespace plumb::vulkan

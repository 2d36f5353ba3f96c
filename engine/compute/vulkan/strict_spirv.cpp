#include "compute/vulkan/strict_spirv.h"

#include <algorithm>
#include <set>

namespace plumb::vulkan {
namespace {

// Numbers from the specifications of SPIR-V and GLSL.std.450.
constexpr size_t header_words = 5;
constexpr uint32_t op_extended = 12;
constexpr uint32_t op_decorate = 71;
constexpr uint32_t extended_fma = 50;
constexpr uint32_t no_contraction = 42;
// Negate, add, subtract, multiply, divide, and vector times scalar.
constexpr uint32_t float_operations[] = {127, 129, 131, 133, 136, 142};

}  // namespace

std::vector<uint32_t> with_strict_arithmetic(std::span<const uint32_t> spirv) {
  std::set<uint32_t> results;
  std::set<uint32_t> marked;
  size_t among_decorations = 0;
  for (size_t at = header_words; at < spirv.size(); at += spirv[at] >> 16) {
    const uint32_t operation = spirv[at] & 0xFFFF;
    if (operation == op_decorate) {
      among_decorations = at;
      if (spirv[at + 2] == no_contraction) marked.insert(spirv[at + 1]);
    } else if (std::ranges::count(float_operations, operation) != 0 ||
               (operation == op_extended && spirv[at + 4] == extended_fma)) {
      results.insert(spirv[at + 2]);
    }
  }
  std::vector<uint32_t> strict(spirv.begin(), spirv.begin() + among_decorations);
  for (const uint32_t id : results) {
    if (!marked.contains(id))
      strict.insert(strict.end(), {3 << 16 | op_decorate, id, no_contraction});
  }
  strict.insert(strict.end(), spirv.begin() + among_decorations, spirv.end());
  return strict;
}

}  // namespace plumb::vulkan

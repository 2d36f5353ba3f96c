#include "compute/vulkan/spirv/strict_arithmetic.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compute/vulkan/spirv/instructions.h"

namespace plumb::vulkan {

std::vector<uint32_t> with_strict_arithmetic(std::span<const uint32_t> module) {
  constexpr uint32_t op_extended = 12;
  constexpr uint32_t extended_fma = 50;
  constexpr uint32_t no_contraction = 42;
  // Negate, add, subtract, multiply, divide, and vector times scalar.
  constexpr uint32_t float_operations[] = {127, 129, 131, 133, 136, 142};

  const std::vector<spirv::Instruction> instructions = spirv::instructions_of(module);
  std::set<uint32_t> unmarked;
  std::set<uint32_t> marked;
  for (const auto& [opcode, operands] : instructions) {
    if (opcode == spirv::op_decorate && operands[1] == no_contraction) marked.insert(operands[0]);
    const bool is_float = std::ranges::count(float_operations, opcode) != 0 ||
                          (opcode == op_extended && operands[3] == extended_fma);
    if (is_float && !marked.contains(operands[1])) unmarked.insert(operands[1]);
  }
  std::vector<uint32_t> strict(module.begin(), module.begin() + spirv::header_words);
  for (const auto& [opcode, operands] : instructions) {
    if (opcode == spirv::op_decorate) {
      for (const uint32_t id : std::exchange(unmarked, {}))
        spirv::append(strict, opcode, {id, no_contraction});
    }
    spirv::append(strict, opcode, {operands.begin(), operands.end()});
  }
  return strict;
}

}  // namespace plumb::vulkan

#include "compute/vulkan/spirv/buffer_access.h"

#include <map>
#include <set>

#include "compute/vulkan/spirv/instructions.h"

namespace plumb::vulkan {

BufferAccess buffer_access_of(std::span<const uint32_t> module) {
  constexpr uint32_t op_type_pointer = 32;
  constexpr uint32_t op_variable = 59;
  constexpr uint32_t op_member_decorate = 72;
  constexpr uint32_t non_writable = 24;
  constexpr uint32_t non_readable = 25;
  constexpr uint32_t binding = 33;

  std::map<uint32_t, uint32_t> bindings;            // By variable.
  std::set<std::pair<uint32_t, uint32_t>> members;  // A block and a decoration of its only member.
  std::map<uint32_t, uint32_t> pointees;
  BufferAccess access;
  for (const auto& [opcode, operands] : spirv::instructions_of(module)) {
    if (opcode == spirv::op_decorate && operands[1] == binding) bindings[operands[0]] = operands[2];
    if (opcode == op_member_decorate) members.emplace(operands[0], operands[2]);
    if (opcode == op_type_pointer) pointees[operands[0]] = operands[2];
    if (opcode != op_variable || !bindings.contains(operands[1])) continue;
    const uint32_t block = pointees[operands[0]];
    const uint32_t bit = 1U << bindings[operands[1]];
    if (!members.contains({block, non_readable})) access.reads |= bit;
    if (!members.contains({block, non_writable})) access.writes |= bit;
  }
  return access;
}

}  // namespace plumb::vulkan

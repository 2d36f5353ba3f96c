#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Our own modules are valid, so nothing here checks them. Numbers are from SPIR-V's specification.
namespace plumb::vulkan::spirv {

constexpr size_t header_words = 5;
constexpr uint32_t op_decorate = 71;

struct Instruction {
  uint32_t opcode;
  std::span<const uint32_t> operands;
};

inline std::vector<Instruction> instructions_of(std::span<const uint32_t> module) {
  std::vector<Instruction> all;
  for (size_t at = header_words; at < module.size(); at += module[at] >> 16)
    all.push_back({module[at] & 0xFFFF, module.subspan(at + 1, (module[at] >> 16) - 1)});
  return all;
}

inline void append(std::vector<uint32_t>& module, uint32_t opcode,
                   const std::vector<uint32_t>& operands) {
  module.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | opcode);
  module.insert(module.end(), operands.begin(), operands.end());
}

}  // namespace plumb::vulkan::spirv

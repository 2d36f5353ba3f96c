#include "compute/vulkan/spirv/khr_matrices.h"

#include <cstring>
#include <map>
#include <string_view>

#include "compute/vulkan/spirv/instructions.h"

namespace plumb::vulkan {
namespace {

enum Opcode : uint16_t {
  op_extension = 10,
  op_capability = 17,
  op_type_int = 21,
  op_constant_true = 41,
  op_constant = 43,
  op_load = 61,
  khr_type = 4456,
  khr_load = 4457,
  khr_store = 4458,
  khr_mul_add = 4459,
  khr_length = 4460,
  nv_type = 5358,
  nv_load = 5359,
  nv_store = 5360,
  nv_mul_add = 5361,
};

constexpr uint32_t nv_capability = 5357;
constexpr uint32_t khr_capability = 6022;
constexpr uint32_t spec_id = 1;
constexpr uint32_t spec_id_of_k = 16;
constexpr uint32_t all_operands_signed = 0xF;

std::vector<uint32_t> literal_string(std::string_view text) {
  std::vector<uint32_t> words(text.size() / 4 + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

// A is M by K, B is K by N, and the others are accumulators.
uint32_t use_of(const std::vector<uint32_t>& type, uint32_t k) {
  if (type[4] == k) return 0;
  return type[3] == k ? 1 : 2;
}

}  // namespace

std::vector<uint32_t> with_khr_matrices(std::span<const uint32_t> module) {
  std::vector<uint32_t> khr(module.begin(), module.begin() + spirv::header_words);
  // New constants for 0, 1 and 2: the uses A, B and accumulator, and row or column major.
  const uint32_t zero = khr[3];
  khr[3] += 3;
  uint32_t k = 0;
  uint32_t yes = 0;
  std::map<uint32_t, uint32_t> loaded_types;
  for (const spirv::Instruction& instruction : spirv::instructions_of(module)) {
    uint32_t opcode = instruction.opcode;
    std::vector<uint32_t> operands(instruction.operands.begin(), instruction.operands.end());
    switch (opcode) {
      case op_capability:
        if (operands[0] == nv_capability) operands[0] = khr_capability;
        break;
      case op_extension:
        if (operands == literal_string("SPV_NV_cooperative_matrix"))
          operands = literal_string("SPV_KHR_cooperative_matrix");
        break;
      case spirv::op_decorate:
        if (operands[1] == spec_id && operands[2] == spec_id_of_k) k = operands[0];
        break;
      case op_constant_true: yes = operands[1]; break;
      case op_load: loaded_types[operands[1]] = operands[0]; break;
      case nv_type:
        opcode = khr_type;
        operands.push_back(zero + use_of(operands, k));
        break;
      case nv_load:
      case nv_store: {
        const size_t stride = opcode == nv_load ? 3 : 2;
        opcode = opcode == nv_load ? khr_load : khr_store;
        const bool is_column_major = operands[stride + 1] == yes;
        operands[stride + 1] = operands[stride];
        operands[stride] = zero + (is_column_major ? 1 : 0);
        break;
      }
      case nv_mul_add:
        opcode = khr_mul_add;
        operands.push_back(all_operands_signed);
        break;
      case khr_length: operands[2] = loaded_types.at(operands[2]); break;
      default: break;
    }
    spirv::append(khr, opcode, operands);
    if (opcode == op_type_int && operands[1] == 32 && operands[2] == 0) {
      for (uint32_t value = 0; value < 3; ++value)
        spirv::append(khr, op_constant, {operands[0], zero + value, value});
    }
  }
  return khr;
}

}  // namespace plumb::vulkan

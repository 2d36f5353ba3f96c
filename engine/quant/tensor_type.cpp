#include "quant/tensor_type.h"

#include "base/strings.h"
#include "quant/codings.h"

namespace plumb {
namespace {

constexpr TensorType table[] = {
    {0, "F32", 1, 4, &codings::f32},
    {1, "F16", 1, 2, &codings::f16},
    {2, "Q4_0", 32, 18, &codings::q4_0},
    {3, "Q4_1", 32, 20},
    {6, "Q5_0", 32, 22},
    {7, "Q5_1", 32, 24},
    {8, "Q8_0", 32, 34, &codings::q8_0},
    {9, "Q8_1", 32, 36},
    {10, "Q2_K", 256, 84},
    {11, "Q3_K", 256, 110},
    {12, "Q4_K", 256, 144},
    {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},
    {15, "Q8_K", 256, 292},
    {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98},
    {19, "IQ1_S", 256, 50},
    {20, "IQ4_NL", 32, 18},
    {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136},
    {24, "I8", 1, 1},
    {25, "I16", 1, 2},
    {26, "I32", 1, 4},
    {27, "I64", 1, 8},
    {28, "F64", 1, 8},
    {29, "IQ1_M", 256, 56},
    {30, "BF16", 1, 2, &codings::bf16},
    {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},
    {39, "MXFP4", 32, 17},
    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},
    {42, "Q2_0", 64, 18},
};

std::string names_where(bool (TensorType::*wanted)() const) {
  std::string names;
  for (const TensorType& type : table) {
    if ((type.*wanted)()) names.append(names.empty() ? "" : ", ").append(type.name);
  }
  return names;
}

}  // namespace

std::span<const TensorType> tensor_types() { return table; }

const TensorType& tensor_type(TypeId id) { return *find_tensor_type(static_cast<uint32_t>(id)); }

const TensorType* find_tensor_type(uint32_t id) {
  for (const TensorType& type : table) {
    if (type.id == id) return &type;
  }
  return nullptr;
}

const TensorType* find_tensor_type(std::string_view name) {
  const std::string wanted = lower_case(name);
  for (const TensorType& type : table) {
    if (lower_case(type.name) == wanted) return &type;
  }
  return nullptr;
}

std::string runnable_type_names() { return names_where(&TensorType::runnable); }
std::string writable_type_names() { return names_where(&TensorType::writable); }

void decode(const TensorType& type, const std::byte* blocks, std::span<float> out) {
  if (!type.quantized()) {
    type.coding->widen(blocks, out);
    return;
  }
  IntegerBlock block;
  for (size_t at = 0; at < out.size(); at += type.block_elements, blocks += type.block_bytes) {
    type.coding->unpack(blocks, block);
    for (size_t i = 0; i < type.block_elements; ++i) {
      out[at + i] = block.scale * static_cast<float>(block.codes[i]);
    }
  }
}

}  // namespace plumb

#include "quant/tensor_type.h"

#include <algorithm>

#include "base/strings.h"
#include "quant/codings.h"

namespace plumb {
namespace {

constexpr TensorType of_ik(uint32_t id, std::string_view name, uint32_t elements, uint32_t bytes,
                           uint32_t row_extra_bytes = 0) {
  return {id, name, elements, bytes, nullptr, row_extra_bytes, "ik_llama.cpp"};
}

constexpr TensorType table[] = {
    {0, "F32", 1, 4, &codings::f32},
    {1, "F16", 1, 2, &codings::f16},
    {2, "Q4_0", 32, 18, &codings::q4_0},
    {3, "Q4_1", 32, 20, &codings::q4_1},
    {4, "Q4_2", 16, 10, nullptr, 0, "llama.cpp of early 2023"},
    {5, "Q4_3", 16, 12, nullptr, 0, "llama.cpp of early 2023"},
    {6, "Q5_0", 32, 22, &codings::q5_0},
    {7, "Q5_1", 32, 24, &codings::q5_1},
    {8, "Q8_0", 32, 34, &codings::q8_0},
    {9, "Q8_1", 32, 36},
    {10, "Q2_K", 256, 84, &codings::q2_k},
    {11, "Q3_K", 256, 110, &codings::q3_k},
    {12, "Q4_K", 256, 144, &codings::q4_k},
    {13, "Q5_K", 256, 176, &codings::q5_k},
    {14, "Q6_K", 256, 210, &codings::q6_k},
    {15, "Q8_K", 256, 292},
    {16, "IQ2_XXS", 256, 66, &codings::iq2_xxs},
    {17, "IQ2_XS", 256, 74, &codings::iq2_xs},
    {18, "IQ3_XXS", 256, 98, &codings::iq3_xxs},
    {19, "IQ1_S", 256, 50, &codings::iq1_s},
    {20, "IQ4_NL", 32, 18, &codings::iq4_nl},
    {21, "IQ3_S", 256, 110, &codings::iq3_s},
    {22, "IQ2_S", 256, 82, &codings::iq2_s},
    {23, "IQ4_XS", 256, 136, &codings::iq4_xs},
    {24, "I8", 1, 1},
    {25, "I16", 1, 2},
    {26, "I32", 1, 4},
    {27, "I64", 1, 8},
    {28, "F64", 1, 8},
    {29, "IQ1_M", 256, 56, &codings::iq1_m},
    {30, "BF16", 1, 2, &codings::bf16},
    {31, "Q4_0_4_4", 32, 18, nullptr, 0, "llama.cpp before December 2024"},
    {32, "Q4_0_4_8", 32, 18, nullptr, 0, "llama.cpp before December 2024"},
    {33, "Q4_0_8_8", 32, 18, nullptr, 0, "llama.cpp before December 2024"},
    {34, "TQ1_0", 256, 54, &codings::tq1_0},
    {35, "TQ2_0", 256, 66, &codings::tq2_0},
    {36, "IQ4_NL_4_4", 32, 18, nullptr, 0, "llama.cpp before December 2024"},
    {37, "IQ4_NL_4_8", 32, 18, nullptr, 0, "llama.cpp before December 2024"},
    {38, "IQ4_NL_8_8", 32, 18, nullptr, 0, "llama.cpp before December 2024"},
    {39, "MXFP4", 32, 17, &codings::mxfp4},
    {40, "NVFP4", 64, 36, &codings::nvfp4},
    {41, "Q1_0", 128, 18, &codings::q1_0},
    {42, "Q2_0", 64, 18, &codings::q2_0},
    {43, "F8_E4M3", 1, 1, &codings::f8_e4m3},
    {prism_q2_0_id, "PQ2_0", 128, 34, nullptr, 0, "Prism"},
    {143, "PTQ1_0", 128, 28, nullptr, 0, "Prism"},
    of_ik(133, "Q6_0", 32, 26),
    of_ik(134, "IQ1_BN", 64, 13, 2),
    of_ik(135, "IQ2_BN", 64, 16, 4),
    of_ik(137, "IQ2_K", 256, 76),
    of_ik(138, "IQ3_K", 256, 110),
    of_ik(139, "IQ4_K", 256, 144),
    of_ik(140, "IQ5_K", 256, 176),
    of_ik(141, "IQ6_K", 256, 212),
    of_ik(144, "IQ4_KS", 256, 136, 4),
    of_ik(145, "IQ2_KS", 256, 70, 2),
    of_ik(146, "IQ4_KSS", 256, 128, 4),
    of_ik(151, "Q8_KV", 32, 32, 8),
    of_ik(152, "IQ5_KS", 256, 168, 4),
    of_ik(153, "IQ2_KT", 256, 68, 4),
    of_ik(154, "IQ3_KT", 256, 100, 4),
    of_ik(155, "IQ4_KT", 256, 128, 4),
    of_ik(156, "IQ3_KS", 256, 102, 2),
    of_ik(157, "IQ2_KL", 256, 86, 2),
    of_ik(158, "IQ1_KT", 256, 56, 4),
    of_ik(202, "Q4_0_R8", 32, 18),
    of_ik(206, "Q5_0_R4", 32, 22),
    of_ik(208, "Q8_0_R8", 32, 34),
    of_ik(210, "Q2_K_R4", 256, 84),
    of_ik(211, "Q3_K_R4", 256, 110),
    of_ik(212, "Q4_K_R4", 256, 144),
    of_ik(213, "Q5_K_R4", 256, 176),
    of_ik(214, "Q6_K_R4", 256, 210),
    of_ik(216, "IQ2_XXS_R4", 256, 66),
    of_ik(217, "IQ2_XS_R4", 256, 74),
    of_ik(218, "IQ3_XXS_R4", 256, 98),
    of_ik(219, "IQ1_S_R4", 32, 6, 2),
    of_ik(220, "IQ4_NL_R4", 32, 18),
    of_ik(221, "IQ3_S_R4", 256, 110),
    of_ik(222, "IQ2_S_R4", 256, 82),
    of_ik(223, "IQ4_XS_R8", 256, 136),
    of_ik(229, "IQ1_M_R4", 32, 7, 2),
    of_ik(230, "BF16_R16", 1, 2),
    of_ik(233, "Q6_0_R4", 32, 26),
    of_ik(335, "IQ2_BN_R4", 64, 16, 4),
    of_ik(337, "IQ2_K_R4", 256, 76),
    of_ik(338, "IQ3_K_R4", 256, 110),
    of_ik(339, "IQ4_K_R4", 256, 144),
    of_ik(340, "IQ5_K_R4", 256, 176),
    of_ik(344, "IQ4_KS_R4", 256, 136, 4),
    of_ik(352, "IQ5_KS_R4", 256, 168, 4),
    of_ik(353, "MXFP4_R8", 32, 17),
    of_ik(398, "Q8_KV_R8", 32, 32, 4),
    of_ik(399, "Q8_K_R8", 256, 258),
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
      const size_t group = i / IntegerBlock::group_size;
      const float scale = type.coding->scales_groups
                              ? block.group_scales[group]
                              : block.scale * static_cast<float>(block.steps[group]);
      out[at + i] = scale * static_cast<float>(block.codes[i]) -
                    block.min_scale * static_cast<float>(block.mins[group]);
    }
  }
}

void swap_byte_order(const TensorType& type, std::span<std::byte> blocks) {
  for (size_t at = 0; at < blocks.size(); at += type.block_bytes) {
    std::byte* block = &blocks[at];
    if (!type.quantized()) std::reverse(block, block + type.block_bytes);
    if (!type.runnable()) continue;
    for (const auto [offset, bytes] : type.coding->numbers) {
      std::reverse(block + offset, block + offset + bytes);
    }
    if (type.coding->book == nullptr) continue;
    const auto [offset, bytes, count, stride] = type.coding->book->words;
    for (size_t i = 0; i < count; ++i) {
      std::byte* word = block + offset + i * stride;
      std::reverse(word, word + bytes);
    }
  }
}

}  // namespace plumb

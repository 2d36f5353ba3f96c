#include <gtest/gtest.h>

#include "compute/vulkan/spirv/buffer_access.h"
#include "compute/vulkan/spirv/khr_matrices.h"
#include "compute/vulkan/spirv/strict_arithmetic.h"

namespace plumb::vulkan {
namespace {

using Code = std::vector<uint32_t>;

Code joined(std::initializer_list<Code> parts) {
  Code all;
  for (const Code& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Code no_contraction(uint32_t id) { return {3 << 16 | 71, id, 42}; }

TEST(StrictSpirv, MarksEveryFmaAndFloatOperationOnceAndNothingElse) {
  const Code header = {0x07230203, 0x10300, 0, 99, 0};
  const Code fma = {8 << 16 | 12, 1, 20, 2, 50, 3, 4, 5};
  const Code exponential = {6 << 16 | 12, 1, 21, 2, 27, 3};
  const Code marked_sum = {5 << 16 | 129, 1, 22, 3, 4};
  const Code product = {5 << 16 | 133, 1, 23, 3, 4};
  const Code integer_sum = {5 << 16 | 128, 6, 24, 7, 8};
  const Code body = joined({fma, exponential, marked_sum, product, integer_sum});
  EXPECT_EQ(with_strict_arithmetic(joined({header, no_contraction(22), body})),
            joined({header, no_contraction(20), no_contraction(23), no_contraction(22), body}));
}

Code instruction(uint32_t opcode, const Code& operands) {
  return joined({{static_cast<uint32_t>(operands.size() + 1) << 16 | opcode}, operands});
}

TEST(BufferAccess, FollowsTheQualifiersOfEachBinding) {
  Code module = {0x07230203, 0x10300, 0, 99, 0};
  module = joined({module, instruction(72, {11, 0, 24}), instruction(72, {12, 0, 25})});
  // Blocks 11 to 13 are readonly, writeonly and neither, at the bindings 1 to 3.
  for (uint32_t i = 1; i <= 3; ++i) module = joined({module, instruction(71, {30 + i, 33, i})});
  for (uint32_t i = 1; i <= 3; ++i) {
    module = joined(
        {module, instruction(32, {20 + i, 12, 10 + i}), instruction(59, {20 + i, 30 + i, 12})});
  }
  const BufferAccess access = buffer_access_of(module);
  EXPECT_EQ(access.reads, 0b1010U);
  EXPECT_EQ(access.writes, 0b1100U);
}

TEST(KhrMatrices, GetUsesLayoutsAndSignedOperands) {
  constexpr uint32_t m = 5;
  constexpr uint32_t n = 6;
  constexpr uint32_t k = 7;
  constexpr uint32_t yes = 8;
  const Code start = joined({instruction(71, {k, 1, 16}), instruction(21, {1, 32, 0})});
  const Code others = joined({instruction(41, {2, yes}), instruction(61, {12, 30, 31})});
  const Code nvidia = joined({{0x07230203, 0x10300, 0, 50, 0},
                              instruction(17, {5357}),
                              start,
                              others,
                              instruction(5358, {10, 3, 4, m, k}),
                              instruction(5358, {11, 3, 4, k, n}),
                              instruction(5358, {12, 3, 4, m, n}),
                              instruction(5359, {10, 20, 21, 22, 9}),
                              instruction(5360, {21, 20, 22, yes}),
                              instruction(5361, {12, 23, 20, 24, 25}),
                              instruction(4460, {1, 26, 30})});
  const Code khronos = joined({{0x07230203, 0x10300, 0, 53, 0},
                               instruction(17, {6022}),
                               start,
                               instruction(43, {1, 50, 0}),
                               instruction(43, {1, 51, 1}),
                               instruction(43, {1, 52, 2}),
                               others,
                               instruction(4456, {10, 3, 4, m, k, 50}),
                               instruction(4456, {11, 3, 4, k, n, 51}),
                               instruction(4456, {12, 3, 4, m, n, 52}),
                               instruction(4457, {10, 20, 21, 50, 22}),
                               instruction(4458, {21, 20, 51, 22}),
                               instruction(4459, {12, 23, 20, 24, 25, 15}),
                               instruction(4460, {1, 26, 12})});
  EXPECT_EQ(with_khr_matrices(nvidia), khronos);
}

}  // namespace
}  // namespace plumb::vulkan

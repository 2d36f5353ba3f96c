#include <gtest/gtest.h>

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

}  // namespace
}  // namespace plumb::vulkan

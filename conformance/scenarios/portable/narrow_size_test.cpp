// Where size_t has 32 bits, a buffer of 4 GiB and a little must not become one of a little.

#include "base/buffer.h"
#include "conformance/test_support/expect.h"
#include "model/tensor.h"
#include "platform/memory.h"

namespace plumb {
namespace {

TEST(Buffers, HaveTheirSizeOrAreRefused) {
  std::vector<float> buffer;
  must(resize_buffer(buffer, 3));
  const Finding finding =
      must_fail(resize_buffer(buffer, (uint64_t{1} << 61) + 5), Code::insufficient_memory);
  EXPECT_EQ(finding.evidence["needed_bytes"].count(), (uint64_t{1} << 63) + 20);
  EXPECT_EQ(buffer.size(), 3U);
}

class NarrowSize : public testing::Test {
 protected:
  void SetUp() override {
    if (sizeof(size_t) > 4) SKIP_EVEN_IN_CI() << "size_t has 64 bits here; ci/i686 runs this";
  }

  // 4 GiB and two rows, which are all one head.
  static constexpr uint64_t rows = (1 << 15) + 2;
  Tensor tensor{"head", &tensor_type(TypeId::f32), 1 << 15, rows, memory_source("none", "")};
};

TEST_F(NarrowSize, PagesAreRefused) {
  must_fail(Pages::allocate(tensor.bytes()), Code::insufficient_memory);
}

TEST_F(NarrowSize, AWholeTensorIsRefused) {
  must_fail(tensor.read_floats(), Code::insufficient_memory);
}

TEST_F(NarrowSize, RowsFromBothEndsOfAnInterleavedHeadAreRefused) {
  tensor.order = {Transposition::of_halves(rows)};
  must_fail(tensor.read_floats({rows / 2 - 1, rows / 2 + 1}), Code::insufficient_memory);
}

}  // namespace
}  // namespace plumb

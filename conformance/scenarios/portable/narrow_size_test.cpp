// Where size_t has 32 bits, a buffer of 4 GiB and a little must not become one of a little.

#include "base/buffer.h"
#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "load/recoder.h"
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

TEST_F(NarrowSize, ARowOfAnInterleavedHeadIsRefused) {
  tensor.interleaved_rows = rows;
  must_fail(tensor.read_floats({0, 1}), Code::insufficient_memory);
}

TEST_F(NarrowSize, ConvertingAHeadIsRefused) {
  const auto pool = must(ThreadPool::create(1));
  const Progress progress = ignore_progress;
  // As Q1_0 the head fits in memory, and only what is read does not.
  for (const TypeId type : {TypeId::f32, TypeId::q1_0}) {
    StringSink sink;
    must_fail(Recoder(*pool, tensor.bytes(), progress).write(tensor, tensor_type(type), rows, sink),
              Code::insufficient_memory);
  }
}

}  // namespace
}  // namespace plumb

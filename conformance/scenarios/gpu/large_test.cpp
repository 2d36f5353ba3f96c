// Sizes that tiny models never reach, on both copy paths.
#include <cstring>

#include "compute/tests/device_support.h"
#include "conformance/scenarios/gpu/gpu_fixture.h"

namespace plumb {
namespace {

// F32 rows of zeros, but that each starts with its number plus one.
class NumberedRows final : public ByteSource {
 public:
  NumberedRows(uint64_t rows, uint64_t columns) : rows_(rows), row_bytes_(4 * columns) {}

  std::string name() const override { return "numbered"; }
  uint64_t size() const override { return rows_ * row_bytes_; }

  Status read_at(uint64_t offset, std::span<std::byte> out) const override {
    std::memset(out.data(), 0, out.size());
    for (uint64_t at = round_up(offset, row_bytes_); at < offset + out.size(); at += row_bytes_) {
      const uint64_t row = at / row_bytes_;
      const auto number = static_cast<float>(row + 1);
      std::memcpy(&out[at - offset], &number, sizeof(number));
    }
    return {};
  }

 private:
  uint64_t rows_;
  uint64_t row_bytes_;
};

class Large : public GpuTest, public ::testing::WithParamInterface<vulkan::CopyPath> {
 protected:
  static constexpr uint64_t batch = 9;

  static std::unique_ptr<Device> open() {
    return must(
        must(vulkan::open_gpu(0, "vulkan:0"))->open_device({.batch = batch, .path = GetParam()}));
  }

  // All rows but the first three, as a shard would hold them.
  static void expect_every_row_in_its_place(uint64_t rows, uint64_t columns, uint64_t tokens) {
    const auto device = open();
    const Tensor tensor{"numbered", &tensor_type(TypeId::f32), columns, rows,
                        std::make_shared<NumberedRows>(rows, columns)};
    const auto matrix = must(device->load_matrix(tensor, nullptr, {3, rows}));
    const auto ones = filled_buffer(*device, std::vector<float>(tokens * columns, 1), columns);
    const auto out = must(device->make_buffer(tokens, rows));
    device->project_add(*out, *matrix, {*ones, {0, tokens}});
    std::vector<float> expected(tokens * rows);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (i % rows >= 3) expected[i] = static_cast<float>(i % rows + 1);
    }
    EXPECT_TRUE(contents(*device, *out, tokens, rows) == expected);

    const std::vector<TokenId> ids = {static_cast<TokenId>(rows - 1), 3,
                                      static_cast<TokenId>(rows / 2)};
    const auto found = must(device->make_buffer(ids.size(), columns));
    device->look_up(*found, *matrix, ids, 1);
    const std::vector<float> firsts = contents(*device, *found, ids.size(), 1);
    for (size_t i = 0; i < ids.size(); ++i) EXPECT_EQ(firsts[i], static_cast<float>(ids[i] + 1));
  }
};

// Where a binding holds 128 MiB, the least that Vulkan allows.
TEST_P(Large, AMatrixOfMoreThanOneBinding) {
  expect_every_row_in_its_place(8300, 4096, GetParam() == vulkan::CopyPath::staged ? 1 : batch);
}

// Each head's keys take 48 MiB. With one position to attend to, the result is its value.
TEST_P(Large, ACacheOfMoreThanOneBinding) {
  constexpr uint64_t head_size = 64;
  const auto device = open();
  const auto cache = must(device->make_cache({{0, 3}, head_size, 256, CacheType::f32, 768}));
  const std::vector<float> values = seeded_floats(3 * head_size, 1);
  const auto heads = filled_buffer(*device, values, values.size());
  const auto out = must(device->make_buffer(1, values.size()));
  const uint32_t first[] = {0};
  device->store(*cache, {{767}, {{{0, 1}}}}, *heads, *heads, first);
  device->copy_page(*cache, {767, 5});
  device->attend(*out, *heads, {{0, 3}}, *cache, {{5}, {{{0, 1}}}}, first);
  const std::vector<float> found = contents(*device, *out, 1, values.size());
  for (size_t i = 0; i < values.size(); ++i) EXPECT_FLOAT_EQ(found[i], values[i]) << i;
}

// These are cut into pieces on every device.
TEST_P(Large, AMatrixOfMoreRowsThanOneDispatchStarts) {
  expect_every_row_in_its_place((1 << 18) + 100, 32,
                                GetParam() == vulkan::CopyPath::staged ? batch : 1);
}

// Wider than the staging buffer, more rows than it holds, and more rows than one dispatch starts.
TEST_P(Large, TransfersOfMoreThanOneBox) {
  const auto device = open();
  const std::pair<uint64_t, uint64_t> sizes[] = {{2, (1 << 20) + 77}, {700, 1601}, {66'000, 1}};
  for (const auto& [tokens, columns] : sizes) {
    const auto buffer = must(device->make_buffer(tokens + 1, columns + 3));
    const std::vector<float> values = seeded_floats(tokens * columns, 1);
    device->write(*buffer, {1, tokens + 1}, {2, columns + 2}, values);
    // Read in another shape, so that a mistake cannot undo itself.
    std::vector<float> expected((tokens + 1) * (columns + 3));
    for (uint64_t row = 0; row < tokens; ++row) {
      std::copy_n(&values[row * columns], columns, &expected[(row + 1) * (columns + 3) + 2]);
    }
    EXPECT_TRUE(contents(*device, *buffer, tokens + 1, columns + 3) == expected) << tokens;
  }
}

// The counts put the download at each of the last places in a submission's table of sums.
TEST_P(Large, MoreTransfersThanOneSubmissionHasSumsFor) {
  const auto device = open();
  for (const uint64_t count : {1020, 1021, 1022, 1023, 1024, 2500}) {
    const auto buffer = must(device->make_buffer(1, count));
    const std::vector<float> values = seeded_floats(count, count);
    for (uint64_t i = 0; i < count; ++i)
      device->write(*buffer, {0, 1}, {i, i + 1}, {&values[i], 1});
    EXPECT_TRUE(contents(*device, *buffer, 1, count) == values) << count;
  }
}

// Each read is a list of commands of its own, and the second round finds the first ones forgotten.
TEST_P(Large, MoreListsOfCommandsThanAreKept) {
  constexpr uint64_t count = 600;
  const auto device = open();
  const auto buffer = must(device->make_buffer(1, count));
  for (const uint64_t seed : {1, 2}) {
    const std::vector<float> values = seeded_floats(count, seed);
    device->write(*buffer, {0, 1}, {0, count}, values);
    std::vector<float> found(count);
    for (uint64_t i = 0; i < count; ++i)
      must(device->read(*buffer, {0, 1}, {i, i + 1}, {&found[i], 1}));
    EXPECT_TRUE(found == values);
  }
}

INSTANTIATE_TEST_SUITE_P(, Large, ::testing::ValuesIn(vulkan::copy_paths),
                         [](const auto& each) { return std::string(path_name(each.param)); });

}  // namespace
}  // namespace plumb

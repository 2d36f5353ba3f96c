#include "compute/logit_blocks.h"

#include <cfloat>
#include <set>

#include "compute/cpu/definitions.h"
#include "compute/selftest/logits.h"
#include "compute/tests/device_support.h"

namespace plumb {
namespace {

TEST(LogitBlocks, EveryKernelSetGivesTheDefinitionsBits) {
  std::vector<OperationTest> tests;
  add_logits_tests(tests);
  const auto reference = must(cpu::open_device({scalar_isa()}));
  for (const cpu::Isa& isa : tested_isas()) {
    const auto device = must(cpu::open_device({isa}));
    for (const OperationTest& test : tests)
      EXPECT_FALSE(must(run_operation_test(test, {}, *device, *reference)))
          << isa.name << test.name();
  }
}

// An ulp is at most FLT_EPSILON of the value.
TEST(LogitBlocks, TheCapIsWithinFourUlpsOfTanh) {
  for (const float cap : {0.3F, 3.F, 30.F, 1e30F}) {
    for (const float unit : seeded_floats(2000, 1)) {
      for (const float size : {1e-3F, cap, 12 * cap}) {
        const double expected = cap * std::tanh(double{unit * size} / cap);
        ASSERT_NEAR(cpu::definition::soft_capped(unit * size, cap), expected,
                    4 * FLT_EPSILON * std::abs(expected));
      }
    }
    EXPECT_EQ(cpu::definition::soft_capped(-FLT_MAX, cap), -cap);
    EXPECT_EQ(cpu::definition::soft_capped(INFINITY, cap), INFINITY);
    EXPECT_TRUE(std::isnan(cpu::definition::soft_capped(NAN, cap)));
  }
}

TEST(LogitBlocks, TheHashShowsEveryBitAndEveryPlaceButNotTheSignOfZero) {
  std::vector<float> row = seeded_floats(logit_block_size + 40, 2);
  for (float& logit : row) logit = 0.4F + logit / 16;  // No one bit makes these infinite.
  row[7] = 0;
  const uint64_t plain = hash_logits(row, 0);
  std::set<uint64_t> hashes = {plain, hash_logits(row, 1)};
  size_t count = hashes.size();
  for (const size_t id : {0, 7, 100, 255, 256, 295}) {
    for (int bit = 0; bit < 32; ++bit) {
      std::vector<float> changed = row;
      changed[id] = std::bit_cast<float>(std::bit_cast<uint32_t>(row[id]) ^ 1U << bit);
      if (changed[id] == row[id]) {
        EXPECT_EQ(hash_logits(changed, 0), plain);
        continue;
      }
      hashes.insert(hash_logits(changed, 0));
      ++count;
    }
  }
  for (size_t id = 1; id < row.size(); ++id, ++count) {
    std::vector<float> swapped = row;
    std::swap(swapped[0], swapped[id]);
    hashes.insert(hash_logits(swapped, 0));
  }
  EXPECT_EQ(hashes.size(), count);
}

// Rounding must not carry the largest fraction into the zeros at the end.
TEST(LogitBlocks, AWeightOfZeroIsNeverDrawn) {
  for (const float unit : seeded_floats(1000, 3)) {
    const float weights[16] = {0, 1, 0, 1 + unit};
    EXPECT_EQ(cpu::definition::drawn_index(weights, 0x1p-24F), 1U);
    EXPECT_EQ(cpu::definition::drawn_index(weights, 1 - 0x1p-24F), 3U);
  }
}

TEST(LogitBlocks, CandidatesReachDownToABlocksMaximumUnlessTheyOverflow) {
  std::vector<float> row(5 * logit_block_size, -1);
  row[3] = 9;
  row[4] = row[700] = 5;
  row[5] = 4;
  const LogitChange changes[] = {{3, -20}};
  const LogitsQuery queries[] = {
      {.candidate_rank = 2}, {.changes = changes, .candidate_rank = 1}, {.candidate_rank = 3}};
  std::vector<std::vector<TokenId>> ids;
  for (const RowSummary& summary : summarize_row(row, queries, cpu::scalar_kernels)) {
    ids.emplace_back();
    for (const Candidate& each : summary.candidates) ids.back().push_back(each.id);
  }
  EXPECT_EQ(ids, (std::vector<std::vector<TokenId>>{{3, 4, 700}, {4, 700}, {}}));
}

}  // namespace
}  // namespace plumb

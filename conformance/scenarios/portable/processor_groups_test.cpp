// Machines of more than 64 processors, from made-up records of Windows.

#include "platform/windows/processor_groups.h"

#include <gtest/gtest.h>

namespace plumb {
namespace {

// Two NUMA nodes, each a processor group of 24 cores with two threads, under two caches.
std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX> large_machine() {
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX> records;
  const auto add = [&](LOGICAL_PROCESSOR_RELATIONSHIP kind) -> auto& {
    records.push_back({kind, sizeof(records[0])});
    return records.back();
  };
  for (const WORD group : {0, 1}) {
    for (int core = 0; core < 24; ++core)
      add(RelationProcessorCore).Processor.GroupMask[0] = {3ULL << 2 * core, group};
    for (const int shift : {0, 24}) {
      CACHE_RELATIONSHIP& cache = add(RelationCache).Cache;
      cache.Level = 3;
      cache.GroupMask = {0xFFFFFFULL << shift, group};
    }
    NUMA_NODE_RELATIONSHIP& node = add(RelationNumaNode).NumaNode;
    node.NodeNumber = group;
    node.GroupMask = {(1ULL << 48) - 1, group};
  }
  return records;
}

TEST(ProcessorGroups, AreAllUsed) {
  const auto records = large_machine();
  const auto groups = win32::core_groups_in(std::as_bytes(std::span(records)), std::nullopt);
  ASSERT_EQ(groups.size(), 4U);
  for (unsigned i = 0; i < 4; ++i) {
    EXPECT_EQ(groups[i].cores, 12U);
    EXPECT_EQ(groups[i].cpus.size(), 24U);
    EXPECT_EQ(groups[i].cpus.front(), i / 2 * 64 + i % 2 * 24);
    EXPECT_EQ(groups[i].numa_node, i / 2);
  }
}

TEST(ProcessorGroups, KeepToTheUsersAffinity) {
  const auto records = large_machine();
  const auto groups =
      win32::core_groups_in(std::as_bytes(std::span(records)), GROUP_AFFINITY{0b0111, 1});
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_EQ(groups[0].cores, 2U);
  EXPECT_EQ(groups[0].cpus, (std::vector<unsigned>{64, 65, 66}));
}

TEST(ProcessorGroups, AThreadGoesWhereItIsBound) {
  const unsigned cpu = core_groups().back().cpus.back();
  bind_this_thread({&cpu, 1});
  GROUP_AFFINITY affinity{};
  ASSERT_TRUE(::GetThreadGroupAffinity(::GetCurrentThread(), &affinity));
  EXPECT_EQ(affinity.Group, cpu / 64);
  EXPECT_EQ(affinity.Mask, 1ULL << cpu % 64);
}

}  // namespace
}  // namespace plumb

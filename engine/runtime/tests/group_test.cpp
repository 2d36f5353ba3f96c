#include <gtest/gtest.h>

#include <future>

#include "conformance/test_support/expect.h"
#include "runtime/share.h"
#include "transport/in_process.h"

namespace plumb {
namespace {

TEST(Group, EveryShardEndsUpWithEveryPartRoundAfterRound) {
  const Range parts[] = {{0, 5}, {5, 5}, {5, 6}, {6, 40}};
  const auto shards = in_process_group(std::size(parts));
  std::vector<std::future<void>> running;
  running.reserve(shards.size());
  for (const auto& shard : shards) {
    running.push_back(std::async(std::launch::async, [&] {
      for (size_t round = 0; round < 200; ++round) {
        std::vector<std::byte> bytes(40);
        const Range mine = parts[shard->rank()];
        for (size_t i = mine.begin; i < mine.end; ++i) bytes[i] = std::byte(round + i);
        must(shard->all_gather(bytes, parts));
        for (size_t i = 0; i < bytes.size(); ++i) EXPECT_EQ(bytes[i], std::byte(round + i));
      }
    }));
  }
  for (auto& shard : running) shard.get();
}

TEST(Group, AShardThatGivesUpOrStaysSilentIsNamed) {
  const Range parts[] = {{0, 1}, {1, 2}};
  std::vector<std::byte> bytes(2);

  const auto abandoned = in_process_group(2);
  auto waiting =
      std::async(std::launch::async, [&] { return abandoned[0]->all_gather(bytes, parts); });
  abandoned[1]->abandon();
  EXPECT_EQ(must_fail(waiting.get(), Code::worker_lost).evidence["shard"].count(), 1U);

  const auto silent = in_process_group(2, std::chrono::milliseconds(10));
  const Finding lost = must_fail(silent[1]->all_gather(bytes, parts), Code::worker_lost);
  EXPECT_EQ(lost.evidence["shard"].count(), 0U);
}

TEST(Shares, CoverEveryRowOnceAndHoldTheKvHeadsThatTheyRead) {
  const AttentionConfig attention{.heads = 12, .kv_heads = 4, .head_size = 8};
  const RowSplit divided[] = {RowSplit::blocks(200), RowSplit::blocks(77),
                              RowSplit::wide_blocks(1000), RowSplit::wide_blocks(9000),
                              attention.query_split()};
  const std::vector<double> splits[] = {
      {1}, {1, 1}, {0, 3, 0, 1}, {0.1, 0.2, 0.7}, std::vector<double>(17, 1)};
  for (const auto& proportions : splits) {
    const std::vector<Share> shares = lay_out({}, Split::rows, proportions).shares;
    for (const RowSplit& split : divided) {
      uint64_t end = 0;
      for (const Share& share : shares) {
        EXPECT_EQ(share.rows_of(split).begin, end);
        end = share.rows_of(split).end;
      }
      EXPECT_EQ(end, split.count * split.head_rows);
    }
    for (const Share& share : shares) {
      const Range heads = share.heads_of(attention.query_split());
      for (uint64_t head = heads.begin; head < heads.end; ++head)
        EXPECT_TRUE(share.heads_of(attention.kv_split()).contains(head / 3));
    }
  }
}

}  // namespace
}  // namespace plumb

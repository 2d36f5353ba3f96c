#include "transport/link_probe.h"

#include <algorithm>
#include <future>

#include "conformance/test_support/expect.h"
#include "transport/in_process.h"

namespace plumb {
namespace {

// Notes whom its shard talks to, one after another, until all talk at once.
struct Talker final : Group {
  size_t rank() const override { return inner->rank(); }
  size_t size() const override { return inner->size(); }
  Status send(size_t to, std::span<const std::byte> bytes) override {
    if (partners.empty() || partners.back() != to) partners.push_back(to);
    return inner->send(to, bytes);
  }
  Status receive(size_t from, std::span<std::byte> bytes) override {
    return inner->receive(from, bytes);
  }
  Status all_gather(std::span<std::byte> bytes, std::span<const Range> parts) override {
    return inner->all_gather(bytes, parts);
  }
  Status health() override { return inner->health(); }
  void abandon() override { inner->abandon(); }
  Traffic traffic() const override { return inner->traffic(); }

  std::unique_ptr<Group> inner;
  std::vector<size_t> partners;
};

// Pairs meet as soon as both are free. Returns in how many rounds all have met.
size_t rounds_taken(std::vector<Talker>& shards) {
  for (size_t rounds = 0;; ++rounds) {
    std::vector<size_t> meeting;
    for (size_t rank = 0; rank < shards.size(); ++rank) {
      if (shards[rank].partners.empty()) continue;
      if (shards[shards[rank].partners[0]].partners.at(0) == rank) meeting.push_back(rank);
    }
    if (meeting.empty()) return rounds;
    for (const size_t rank : meeting) shards[rank].partners.erase(shards[rank].partners.begin());
  }
}

void expect_a_link_to_every_other(const LinkReport& report, const Talker& shard) {
  EXPECT_GT(report.all_at_once_seconds, 0);
  for (size_t other = 0; other < shard.size(); ++other) {
    const bool is_other = other != shard.rank();
    EXPECT_EQ(std::ranges::count(shard.partners, other), is_other ? 1 : 0);
    EXPECT_EQ(report.links.at(other).seconds > 0, is_other);
    EXPECT_EQ(report.links[other].bytes_per_second > 0, is_other);
  }
}

TEST(LinkProbe, EveryPairMeetsOnceAndPairsMeetSideBySide) {
  for (size_t count = 2; count <= 9; ++count) {
    SCOPED_TRACE(count);
    std::vector<Talker> shards(count);
    for (auto& group : in_process_group(count, std::chrono::minutes(2))) {
      const size_t rank = group->rank();
      shards[rank].inner = std::move(group);
    }
    std::vector<std::future<Result<LinkReport>>> reports;
    reports.reserve(count);
    for (Talker& shard : shards) {
      reports.push_back(
          std::async(std::launch::async, [&shard] { return probe_links(shard, 1, [] {}); }));
    }
    for (size_t rank = 0; rank < count; ++rank) {
      expect_a_link_to_every_other(must(reports[rank].get()), shards[rank]);
    }
    EXPECT_LE(rounds_taken(shards), count);
  }
}

}  // namespace
}  // namespace plumb

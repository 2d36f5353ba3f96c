#include "cluster/in_process.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>

namespace plumb {
namespace {

// Shards leave their parts here rather than show each other their buffers, so one that gives up
// can free its own at once. Two rounds are kept, since a shard may be one exchange ahead.
struct Meeting {
  std::chrono::milliseconds deadline{};
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<uint64_t> rounds_posted;
  std::vector<std::vector<std::byte>> parts[2];
  std::optional<size_t> abandoned_by;
};

class InProcessShard final : public Group {
 public:
  InProcessShard(std::shared_ptr<Meeting> meeting, size_t rank)
      : meeting_(std::move(meeting)), rank_(rank) {}

  size_t rank() const override { return rank_; }
  size_t size() const override { return meeting_->rounds_posted.size(); }

  Status all_gather(std::span<std::byte> bytes, std::span<const Range> parts) override {
    Meeting& meeting = *meeting_;
    std::unique_lock lock(meeting.mutex);
    if (meeting.abandoned_by) return lost(*meeting.abandoned_by, "stopped");
    const uint64_t round = meeting.rounds_posted[rank_] + 1;
    auto& posted = meeting.parts[round % 2];
    posted[rank_].assign(bytes.begin() + parts[rank_].begin, bytes.begin() + parts[rank_].end);
    meeting.rounds_posted[rank_] = round;  // Only now, since the copy may throw.
    meeting.changed.notify_all();

    const auto slowest = [&] { return std::ranges::min_element(meeting.rounds_posted); };
    meeting.changed.wait_for(lock, meeting.deadline,
                             [&] { return *slowest() >= round || meeting.abandoned_by; });
    if (*slowest() < round) {
      if (meeting.abandoned_by) return lost(*meeting.abandoned_by, "stopped");
      meeting.abandoned_by = slowest() - meeting.rounds_posted.begin();
      return lost(*meeting.abandoned_by, "did not answer in time");
    }
    for (size_t other = 0; other < size(); ++other) {
      if (other != rank_) std::ranges::copy(posted[other], bytes.begin() + parts[other].begin);
    }
    return {};
  }

  void abandon() override {
    const std::lock_guard lock(meeting_->mutex);
    if (!meeting_->abandoned_by) meeting_->abandoned_by = rank_;
    meeting_->changed.notify_all();
  }

 private:
  static Finding lost(size_t rank, const char* how) {
    return failure(Code::worker_lost, std::string("another shard ") + how, {{"shard", rank}});
  }

  std::shared_ptr<Meeting> meeting_;
  size_t rank_;
};

}  // namespace

std::vector<std::unique_ptr<Group>> in_process_group(size_t size,
                                                     std::chrono::milliseconds deadline) {
  const auto meeting = std::make_shared<Meeting>();
  meeting->deadline = deadline;
  meeting->rounds_posted.resize(size);
  for (auto& round : meeting->parts) round.resize(size);
  std::vector<std::unique_ptr<Group>> shards(size);
  for (size_t rank = 0; rank < size; ++rank) {
    shards[rank] = std::make_unique<InProcessShard>(meeting, rank);
  }
  return shards;
}

}  // namespace plumb

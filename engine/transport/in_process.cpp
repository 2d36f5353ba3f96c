#include "transport/in_process.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>

namespace plumb {
namespace {

// Shards post copies rather than show each other their buffers, so one that gives up can free its
// own at once.
struct Meeting {
  size_t size = 0;
  std::chrono::milliseconds deadline{};
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::list<std::vector<std::byte>>> mailboxes;  // By receiver, then sender.
  std::optional<size_t> abandoned_by;
};

class InProcessShard final : public Group {
 public:
  InProcessShard(std::shared_ptr<Meeting> meeting, size_t rank)
      : meeting_(std::move(meeting)), rank_(rank) {}

  size_t rank() const override { return rank_; }
  size_t size() const override { return meeting_->size; }
  Traffic traffic() const override { return traffic_; }

  Status send(size_t to, std::span<const std::byte> bytes) override {
    std::vector<std::byte> copy(bytes.begin(), bytes.end());
    const std::lock_guard lock(meeting_->mutex);
    meeting_->mailboxes[to * size() + rank_].push_back(std::move(copy));
    meeting_->changed.notify_all();
    traffic_.sent_bytes += bytes.size();
    return {};
  }

  Status receive(size_t from, std::span<std::byte> bytes) override {
    Meeting& meeting = *meeting_;
    auto& mailbox = meeting.mailboxes[rank_ * size() + from];
    std::unique_lock lock(meeting.mutex);
    meeting.changed.wait_for(lock, meeting.deadline,
                             [&] { return !mailbox.empty() || meeting.abandoned_by; });
    if (meeting.abandoned_by) return lost(*meeting.abandoned_by, "stopped");
    if (mailbox.empty()) {
      meeting.abandoned_by = from;
      return lost(from, "did not answer in time");
    }
    if (mailbox.front().size() != bytes.size()) {
      return failure(Code::internal_error, "shards disagree on the size of a message");
    }
    std::ranges::copy(mailbox.front(), bytes.begin());
    mailbox.pop_front();
    traffic_.received_bytes += bytes.size();
    return {};
  }

  Status health() override {
    const std::lock_guard lock(meeting_->mutex);
    return meeting_->abandoned_by ? lost(*meeting_->abandoned_by, "stopped") : Status();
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
  Traffic traffic_;
};

}  // namespace

std::vector<std::unique_ptr<Group>> in_process_group(size_t size,
                                                     std::chrono::milliseconds deadline) {
  const auto meeting = std::make_shared<Meeting>();
  meeting->deadline = deadline;
  meeting->size = size;
  meeting->mailboxes.resize(size * size);
  std::vector<std::unique_ptr<Group>> shards(size);
  for (size_t rank = 0; rank < size; ++rank) {
    shards[rank] = std::make_unique<InProcessShard>(meeting, rank);
  }
  return shards;
}

}  // namespace plumb

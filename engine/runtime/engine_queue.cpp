// The half of the Engine that keeps several passes in flight. Every stage runs batches in the order
// in which they began, so a sequence's state counts as written once its pass has begun.
#include <algorithm>

#include "platform/process.h"
#include "runtime/engine.h"

namespace plumb {
namespace {

bool is_dropped(const Feed& feed) { return feed.ids.empty(); }

void add_records(std::vector<PassRecord>& sums, const std::vector<PassRecord>& more) {
  sums.resize(more.size());
  for (size_t node = 0; node < more.size(); ++node) sums[node].add(more[node]);
}

}  // namespace

// A draft head needs the residuals of one pass before it can guess the next.
size_t Engine::stages() const {
  return unrecovered_.ok() && watched_.empty() ? loaded_.runner->stages() : 1;
}

void Engine::enqueue(std::vector<Feed> feeds) { queue_.push_back({std::move(feeds), {}}); }

void Engine::drop_queued(uint32_t sequence) {
  for (QueuedPass& pass : queue_) {
    for (Feed& feed : pass.feeds) {
      if (feed.sequence == sequence) feed.ids = {};
    }
  }
  std::erase_if(queue_, [](const QueuedPass& pass) {
    return !pass.batch && std::ranges::all_of(pass.feeds, is_dropped);
  });
}

// It has to be one batch. A longer prompt does better alone, cut into batches that overlap.
bool Engine::can_overlap(const QueuedPass& pass) const {
  constexpr uint64_t most_without_logits = 96;
  uint64_t room = placement().settings().batch;
  uint64_t tokens = 0;
  uint64_t wanted = 0;
  for (const Feed& feed : pass.feeds) {
    if (is_dropped(feed)) continue;
    room = most_with_media(feed.sequence, room);
    tokens += feed.start + feed.ids.size() - resumable(feed.sequence, feed.start);
    wanted += feed.wanted.size();
  }
  return tokens != 0 && tokens <= std::min(room, wanted + most_without_logits);
}

Status Engine::begin_queued(std::vector<PassRecord>& records) {
  if (stages() == 1 || queue_.size() == 1) return {};
  for (QueuedPass& pass : queue_) {
    if (pass.batch) continue;
    if (!can_overlap(pass)) break;
    std::vector<Feed> feeds = pass.feeds;
    std::erase_if(feeds, is_dropped);
    for (const Feed& feed : feeds) TRY(check(feed));
    for (Feed& feed : pass.feeds) {
      if (is_dropped(feed)) feed.wanted = {};
    }
    const bool with_rope_positions = needs_rope_positions(feeds);
    for (const Feed& feed : feeds) take_tokens(feed);
    Batch batch;
    for (const Feed& feed : feeds) {
      Feed lacking = lacking_part(feed);
      add_to(batch, lacking, lacking.ids.size(), with_rope_positions);
    }
    const std::vector<PassRecord> begun = TRY(loaded_.runner->begin(batch));
    pass.batch = std::move(batch);
    pass.seconds_to_begin = begun.front().busy_seconds();
    add_records(records, begun);
  }
  return {};
}

Status Engine::finish_dropped(std::vector<PassRecord>& records) {
  while (!queue_.empty() && std::ranges::all_of(queue_.front().feeds, is_dropped)) {
    if (const std::optional<Batch>& batch = queue_.front().batch)
      add_records(records, TRY(loaded_.runner->finish(*batch, nullptr)));
    queue_.pop_front();
  }
  return {};
}

Result<std::vector<double>> Engine::finish_begun(const FeedSink& sink,
                                                 std::vector<PassRecord>& records) {
  QueuedPass& pass = queue_.front();
  size_t next = 0;
  const LogitsSink route = [&](Logits& logits) {
    while (pass.feeds[next].wanted.empty()) ++next;
    Feed& feed = pass.feeds[next];
    feed.wanted = feed.wanted.subspan(1);  // So that a retry repeats no logits.
    return is_dropped(feed) ? Status() : sink(next, logits);
  };
  const std::vector<PassRecord> finished = TRY(loaded_.runner->finish(pass.batch.value(), route));
  add_records(records, finished);
  std::vector<double> seconds(finished.size());
  std::ranges::transform(finished, seconds.begin(), &PassRecord::busy_seconds);
  seconds.front() += pass.seconds_to_begin;
  queue_.pop_front();
  return seconds;
}

Result<std::vector<double>> Engine::finish_alone(const FeedSink& sink) {
  std::vector<Feed> feeds = std::move(queue_.front().feeds);
  queue_.pop_front();
  std::vector<size_t> places;
  places.reserve(feeds.size());
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (!is_dropped(feeds[i])) places.push_back(i);
  }
  std::erase_if(feeds, is_dropped);
  TRY(run_alone(feeds, [&](size_t feed, Logits& logits) { return sink(places[feed], logits); }));
  std::vector<double> seconds(timing_.nodes.size());
  for (size_t node = 0; node < seconds.size(); ++node)
    seconds[node] = (timing_.nodes[node].eval_ms + (node == 0 ? timing_.other_ms : 0)) / 1000;
  return seconds;
}

// Its timing is that of the call, whichever passes the root worked on, so that those of all calls
// add up to the time that went by. After a recovery the passes that had begun begin again.
Result<std::vector<double>> Engine::finish_oldest(const FeedSink& sink) {
  while (unrecovered_.ok()) {
    const double began = monotonic_seconds();
    std::vector<PassRecord> records;
    const auto timing_so_far = [&] {
      return records.empty() ? Timing()
                             : account_for(records, Split::layers, monotonic_seconds() - began);
    };
    Status status = begin_queued(records);
    if (status.ok()) status = finish_dropped(records);
    if (status.ok() && queue_.empty()) return failure(Code::internal_error, "no pass is queued");
    if (status.ok() && !queue_.front().batch) {
      const Timing before = timing_so_far();
      std::vector<double> seconds = TRY(finish_alone(sink));
      if (before.nodes.size() == timing_.nodes.size()) timing_.add(before);
      return seconds;
    }
    if (status.ok()) {
      Result<std::vector<double>> seconds = finish_begun(sink, records);
      status = seconds.status();
      if (status.ok()) {
        timing_ = timing_so_far();
        return seconds;
      }
    }
    TRY(recover_from(status));
  }
  return unrecovered_;
}

Status Engine::drop_all_queued() {
  TRY(unrecovered_);
  for (uint32_t sequence = 0; !queue_.empty() && sequence < tokens_.size(); ++sequence)
    drop_queued(sequence);
  std::vector<PassRecord> records;
  const Status status = finish_dropped(records);
  queue_.clear();
  return status.ok() ? status : recover_from(status);
}

}  // namespace plumb

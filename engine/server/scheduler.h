#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>

#include "generate/batcher.h"
#include "server/choice_writer.h"

namespace plumb::server {

// Carries the pieces of one reply from the scheduler's thread to that of its client.
class RequestHandle {
 public:
  explicit RequestHandle(ApiRequest asked);

  // Waits up to `seconds` for pieces. A failure is returned only after all pieces were taken.
  Result<std::vector<ReplyChunk>> take(double seconds);
  void cancel() { cancelled_ = true; }

  void put(ReplyChunk piece);
  void fail(const Status& fault);
  bool is_cancelled() const { return cancelled_; }

  const ApiRequest request;
  const double issued;

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<ReplyChunk> pieces_;
  Status fault_;
  std::atomic<bool> cancelled_ = false;
};

// Owns the engines, and runs everyone's requests on them together.
class Scheduler {
 public:
  using Load = std::function<Result<Engines>()>;

  explicit Scheduler(const Tokenizer& tokenizer);

  // These three are thread-safe.
  Status availability() const;
  Result<std::shared_ptr<RequestHandle>> submit(ApiRequest request);
  Json::Object queue_stats() const;

  // Serves until a signal arrives, and returns that as the error. Calls `ready` once requests are
  // accepted. If the engines fail, it tells `notify`, and retries `reload` until that works.
  Status run(Engines engines, const Load& reload, const Notify& notify,
             const std::function<Status()>& ready);

 private:
  struct Waiting {
    std::shared_ptr<RequestHandle> ticket;
    size_t choice = 0;
  };
  struct Active {
    Waiting of;
    Sequence seq;
    ChoiceWriter writer;
    double queue_ms = 0;
    uint64_t emitted = 0;
  };

  Status work(Engines& engines);
  void admit_waiting(Batcher& batcher);
  static bool hand_over(Active& active);
  void set_availability(const Status& status);

  const Tokenizer& tokenizer_;
  std::list<Active> active_;

  mutable std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Waiting> waiting_;
  size_t running_ = 0;
  Status availability_;
};

}  // namespace plumb::server

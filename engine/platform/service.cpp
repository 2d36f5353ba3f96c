#include "platform/service.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "platform/process.h"
#include "platform/spawn.h"

namespace plumb {
namespace {

class SpawnedService final : public Service {
 public:
  SpawnedService(std::unique_ptr<Spawned> child, bool dialogue)
      : child_(std::move(child)), dialogue_(dialogue), reader_([this] { read_streams(); }) {}

  ~SpawnedService() override {
    constexpr double grace_seconds = 3;
    if (child_->ask_to_end()) ending(grace_seconds);
    leaving_ = true;
    reader_.join();
  }

  std::optional<std::string> ending(double seconds) override {
    const double deadline = monotonic_seconds() + seconds;
    std::optional<std::string> how;
    while (!(how = child_->ending()) && monotonic_seconds() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (!how) return how;
    // Its last output may still be in the pipes.
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::milliseconds(500), [this] { return streams_ended_; });
    return how->empty() ? "exit status 0" : how;
  }

  std::string log() const override {
    const std::scoped_lock lock(mutex_);
    return log_;
  }

  bool say(std::string_view text, double seconds) override {
    const double deadline = monotonic_seconds() + seconds;
    while (!text.empty() && monotonic_seconds() < deadline && check_interrupt().ok()) {
      const std::optional<size_t> taken = child_->write(text, 50);
      if (!taken) return false;
      text.remove_prefix(*taken);
    }
    return text.empty();
  }

  std::optional<std::string> hear(double seconds) override {
    const double deadline = monotonic_seconds() + seconds;
    std::unique_lock lock(mutex_);
    bool has_ended = false;  // Lags by one iteration, so that the last output is read first.
    while (lines_.empty()) {
      if (has_ended || streams_ended_ || monotonic_seconds() > deadline || !check_interrupt().ok())
        return std::nullopt;
      has_ended = child_->ending().has_value();
      changed_.wait_for(lock, std::chrono::milliseconds(has_ended ? 500 : 50),
                        [this] { return !lines_.empty() || streams_ended_; });
    }
    std::string line = std::move(lines_.front());
    lines_.pop_front();
    return line;
  }

 private:
  static constexpr size_t log_bytes = 1 << 20;
  static constexpr size_t longest_line = 128 << 20;
  static constexpr size_t most_lines = 4;  // A dialogue has one at a time.

  void read_streams() {
    for (Spawned::Printed printed; !leaving_ && !printed.is_last;) {
      printed = child_->read(20);
      take(printed.output, dialogue_);
      take(printed.errors, false);
    }
    const std::scoped_lock lock(mutex_);
    log_ += line_.substr(0, log_bytes);
    streams_ended_ = true;
    changed_.notify_all();
  }

  void take(std::string_view bytes, bool as_lines) {
    const std::scoped_lock lock(mutex_);
    if (!as_lines) append_keeping_tail(log_, bytes, log_bytes);
    while (as_lines && !bytes.empty()) {
      const size_t end = std::min(bytes.find('\n'), bytes.size() - 1) + 1;
      line_ += bytes.substr(0, end);
      bytes.remove_prefix(end);
      if (line_.back() != '\n' && line_.size() < longest_line) break;
      if (line_[0] == '{' && lines_.size() < most_lines) {
        lines_.push_back(std::move(line_));
        changed_.notify_all();
      } else {
        append_keeping_tail(log_, line_, log_bytes);
      }
      line_.clear();
    }
  }

  std::unique_ptr<Spawned> child_;
  bool dialogue_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::string log_;
  std::string line_;  // An incomplete line.
  std::deque<std::string> lines_;
  bool streams_ended_ = false;
  std::atomic<bool> leaving_ = false;
  std::thread reader_;
};

}  // namespace

Result<std::unique_ptr<Service>> start_service(const std::vector<std::string>& words,
                                               bool dialogue) {
  const auto kind = dialogue ? Spawned::Kind::interactive : Spawned::Kind::foreign;
  auto child = TRY(Spawned::start(words, kind));
  return std::make_unique<SpawnedService>(std::move(child), dialogue);
}

}  // namespace plumb

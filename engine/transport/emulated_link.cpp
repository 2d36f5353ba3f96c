#include "transport/emulated_link.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <thread>

#include "base/random.h"
#include "transport/frame.h"
#include "transport/wire.h"

namespace plumb {
namespace {

bool is_slowed(std::string_view frame) {
  return frame.size() >= Frame::header_bytes &&
         (Frame::kind_of(frame) == Kind::data || Frame::kind_of(frame) == Kind::run);
}

// It offers no collective, whose messages could not be held.
class EmulatedLink final : public Transport {
 public:
  EmulatedLink(Transport& real, LinkModel link, uint64_t seed, std::function<double()> clock)
      : real_(real), link_(link), seed_(seed), clock_(std::move(clock)) {}

  std::string_view name() const override { return real_.name(); }
  Result<Connection> dial(const std::string& address) override { return real_.dial(address); }
  void close(const Connection& connection, bool lost) override { real_.close(connection, lost); }
  void keep(const Connection& connection, uint64_t most_unsent) override {
    real_.keep(connection, most_unsent);
  }
  std::optional<Closure> explain_silence(const Connection& connection) const override {
    return real_.explain_silence(connection);
  }
  double max_poll_interval() const override { return real_.max_poll_interval(); }
  bool finished() const override { return real_.finished(); }

  void send(const Connection& to, std::string frame) override {
    if (is_slowed(frame)) {
      const double uniform = random_fraction(seed_, sent_++);
      sending_until_ = std::max(sending_until_, clock_()) + seconds_on_wire(frame);
      frame += to_wire(sending_until_ + link_.delay_for(uniform));
    }
    real_.send(to, std::move(frame));
  }

  std::optional<Arrival> receive(double seconds) override {
    const double deadline = clock_() + seconds;
    for (bool more = take_in(held_.empty() ? seconds : 0); more;) more = take_in(0);
    if (held_.empty()) return std::nullopt;
    if (const double early = release_time(first_due()->second.front()) - clock_(); early > 0) {
      wait(std::min(deadline - clock_(), early));
    }
    const auto queue = first_due();
    Held& first = queue->second.front();
    const double release = release_time(first);
    if (release > clock_()) return std::nullopt;
    if (first.due != 0) receiving_until_ = release;
    Arrival arrival = std::move(first.arrival);
    held_bytes_ -= arrival.frame.size() + sizeof(Held);
    queue->second.pop_front();
    if (queue->second.empty()) held_.erase(queue);
    return arrival;
  }

 private:
  struct Held {
    Arrival arrival;
    double due = 0;  // 0 if it is not delayed, only kept in order.
  };
  using Queues = std::map<Connection, std::deque<Held>>;

  double seconds_on_wire(const std::string& frame) const {
    return link_.seconds_on_wire(static_cast<double>(frame.size()));
  }

  // Held frames are dropped when the session ends, so stop reading after what may be its last
  // frame, or the next root's hello would be lost.
  bool may_take_in() const {
    constexpr size_t most_held_bytes = 64 << 20;
    return held_bytes_ <= most_held_bytes && std::ranges::none_of(held_, [](const auto& queue) {
             const std::string& last = queue.second.back().arrival.frame;
             return queue.second.front().due == 0 ||
                    (last.size() >= Frame::header_bytes && Frame::kind_of(last) == Kind::bye);
           });
  }

  bool take_in(double seconds) {
    constexpr double longest_hold = 600;
    if (!may_take_in()) return false;
    std::optional<Arrival> arrival = real_.receive(seconds);
    if (!arrival) return false;
    double due = 0;
    if (std::string& frame = arrival->frame; is_slowed(frame)) {
      const size_t end = frame.size() - sizeof(due);
      due = from_wire<double>(std::string_view(frame).substr(end)).value_or(0);
      if (!(due > 0 && due < clock_() + longest_hold)) due = 0;
      frame.resize(end);
    }
    held_bytes_ += arrival->frame.size() + sizeof(Held);
    std::deque<Held>& queue = held_[arrival->from];
    queue.push_back({std::move(*arrival), due});
    return true;
  }

  // Transports wait in whole milliseconds.
  void wait(double seconds) {
    if (seconds >= 2e-3 && may_take_in()) {
      take_in(seconds - 1e-3);
    } else if (seconds > 0) {
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(seconds, 2e-4)));
    }
  }

  Queues::iterator first_due() {
    return std::ranges::min_element(held_, {},
                                    [](const auto& queue) { return queue.second.front().due; });
  }

  // What several nodes send at once shares this node's port.
  double release_time(const Held& held) const {
    if (held.due == 0) return 0;
    return std::max(held.due, receiving_until_ + seconds_on_wire(held.arrival.frame));
  }

  Transport& real_;
  LinkModel link_;
  uint64_t seed_;
  std::function<double()> clock_;
  uint64_t sent_ = 0;
  double sending_until_ = 0;
  double receiving_until_ = 0;
  Queues held_;
  size_t held_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Transport> emulate_link(Transport& real, LinkModel link, uint64_t seed,
                                        std::function<double()> clock) {
  return std::make_unique<EmulatedLink>(real, link, seed, std::move(clock));
}

}  // namespace plumb

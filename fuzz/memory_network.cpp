#include "fuzz/memory_network.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>

namespace plumb::fuzz {

struct MemoryNetwork::Wires {
  using Clock = std::chrono::steady_clock;

  struct Node {
    bool plugged = true;
    std::multimap<Clock::time_point, Arrival> inbox;  // By when they are due.
    std::map<Connection, Clock::time_point> last_due;
    std::condition_variable changed;
  };

  static Clock::time_point after(double seconds) {
    return Clock::now() +
           std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  }

  void deliver(const std::string& to, Arrival arrival, double delay = 0) {
    Node& node = nodes[to];
    Clock::time_point& due = node.last_due[arrival.from];
    due = std::max(due, after(delay));
    node.inbox.emplace(due, std::move(arrival));
    node.changed.notify_one();
  }

  // Every end but `closer` is told.
  void cut(const Connection& connection, std::string_view closer = {}) {
    const auto gone = ends.extract(connection);
    if (!gone) return;
    for (const std::string& end : {gone.mapped().first, gone.mapped().second}) {
      if (end != closer) deliver(end, {connection, {}, "the connection was closed"});
    }
  }

  void unplug(const std::string& name) {
    nodes[name].plugged = false;
    nodes[name].changed.notify_one();
    for (const auto& [connection, both] : std::map(ends)) {
      if (both.first == name || both.second == name) cut(connection);
    }
  }

  std::mutex mutex;
  std::map<std::string, Node> nodes;
  std::map<Connection, std::pair<std::string, std::string>> ends;
  uint64_t dialed = 0;
  Hook hook;
};

namespace {

class MemoryTransport final : public Transport {
 public:
  using Wires = MemoryNetwork::Wires;

  MemoryTransport(std::shared_ptr<Wires> wires, std::string name)
      : wires_(std::move(wires)), name_(std::move(name)) {}

  ~MemoryTransport() override {
    const std::lock_guard lock(wires_->mutex);
    wires_->unplug(name_);
  }

  std::string_view name() const override { return "memory"; }
  double max_poll_interval() const override { return 0.01; }

  Result<Connection> dial(const std::string& address) override {
    const std::lock_guard lock(wires_->mutex);
    Connection connection = std::to_string(++wires_->dialed);
    const auto other = wires_->nodes.find(address);
    if (other != wires_->nodes.end() && other->second.plugged && own().plugged) {
      wires_->ends[connection] = {name_, address};
    } else {
      wires_->deliver(name_, {connection, {}, "nothing listens there"});
    }
    return connection;
  }

  void send(const Connection& to, std::string frame) override {
    const std::lock_guard lock(wires_->mutex);
    const auto found = wires_->ends.find(to);
    if (found == wires_->ends.end()) return;
    const auto& [dialer, listener] = found->second;
    Passage passage{name_, dialer == name_ ? listener : dialer, std::move(frame)};
    if (wires_->hook) wires_->hook(passage);
    if (passage.fate == Passage::Fate::cuts_the_link) wires_->cut(to);
    if (passage.fate != Passage::Fate::arrives) return;
    wires_->deliver(passage.to, {to, std::move(passage.frame)}, passage.delay);
  }

  void close(const Connection& connection, bool /*lost*/) override {
    const std::lock_guard lock(wires_->mutex);
    wires_->cut(connection, name_);
  }

  std::optional<Arrival> receive(double seconds) override {
    std::unique_lock lock(wires_->mutex);
    auto& inbox = own().inbox;
    const auto is_due = [&] {
      return !inbox.empty() && inbox.begin()->first <= Wires::Clock::now();
    };
    if (seconds > 0 && !is_due() && own().plugged) {
      const auto deadline = Wires::after(seconds);
      own().changed.wait_until(lock,
                               inbox.empty() ? deadline : std::min(deadline, inbox.begin()->first));
    }
    if (!is_due()) return std::nullopt;
    return std::move(inbox.extract(inbox.begin()).mapped());
  }

  bool finished() const override {
    const std::lock_guard lock(wires_->mutex);
    return !own().plugged;
  }

 private:
  Wires::Node& own() const { return wires_->nodes[name_]; }

  std::shared_ptr<Wires> wires_;
  std::string name_;
};

}  // namespace

MemoryNetwork::MemoryNetwork() : wires_(std::make_shared<Wires>()) {}

std::unique_ptr<Transport> MemoryNetwork::join(const std::string& name) {
  const std::lock_guard lock(wires_->mutex);
  wires_->nodes[name].plugged = true;
  return std::make_unique<MemoryTransport>(wires_, name);
}

void MemoryNetwork::set_hook(Hook hook) {
  const std::lock_guard lock(wires_->mutex);
  wires_->hook = std::move(hook);
}

void MemoryNetwork::unplug(const std::string& name) {
  const std::lock_guard lock(wires_->mutex);
  wires_->unplug(name);
}

}  // namespace plumb::fuzz

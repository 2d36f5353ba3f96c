#include "platform/delay_line.h"

#include <array>
#include <atomic>
#include <deque>
#include <list>
#include <thread>
#include <vector>

#include "platform/fine_timer.h"
#include "platform/process.h"
#include "platform/system_socket.h"

namespace plumb {
namespace {

// One direction of a connection.
class HeldBytes {
 public:
  HeldBytes(const TcpSocket& from, const TcpSocket& to, DelayLine::Direction direction)
      : from_(from), to_(to), direction_(direction) {
    const int yes = 1;
    ::setsockopt(to.get(), IPPROTO_TCP, TCP_NODELAY, reinterpret_cast<const char*>(&yes),
                 sizeof(yes));
  }

  bool is_over() const { return has_ended_ && pieces_.empty(); }

  // Adds what it waits for, and lowers `until` to the time when it next has something to deliver.
  void watch(std::vector<pollfd>& waits, double& until) const {
    if (wants_more()) waits.push_back({.fd = from_.get(), .events = POLLIN});
    if (is_blocked_) {
      waits.push_back({.fd = to_.get(), .events = POLLOUT});
    } else if (!pieces_.empty()) {
      until = std::min(until, pieces_.front().due);
    }
  }

  void advance(std::span<char> room, const DelayLine::ArrivalTime& arrival_time) {
    if (is_over()) return;
    if (wants_more()) {
      const std::optional<size_t> received = from_.receive(room);
      has_ended_ = !received;
      if (const size_t count = received.value_or(0); count > 0) {
        pieces_.push_back({arrival_time(direction_, count), std::string(room.data(), count)});
        held_ += count;
      }
    }
    deliver();
    if (is_over()) to_.stop_sending();
  }

 private:
  struct Piece {
    double due;
    std::string bytes;
  };

  bool wants_more() const {
    constexpr size_t most_held = 4 << 20;
    return !has_ended_ && held_ < most_held;
  }

  void deliver() {
    is_blocked_ = false;
    while (!is_blocked_ && !pieces_.empty() && pieces_.front().due <= monotonic_seconds()) {
      std::string& bytes = pieces_.front().bytes;
      const std::optional<size_t> sent = to_.send(bytes);
      if (!sent) {
        has_ended_ = true;
        pieces_.clear();
        return;
      }
      held_ -= *sent;
      bytes.erase(0, *sent);
      is_blocked_ = !bytes.empty();
      if (!is_blocked_) pieces_.pop_front();
    }
  }

  const TcpSocket& from_;
  const TcpSocket& to_;
  DelayLine::Direction direction_;
  std::deque<Piece> pieces_;
  size_t held_ = 0;
  bool is_blocked_ = false;
  bool has_ended_ = false;
};

struct DelayedConnection {
  DelayedConnection(TcpSocket its_client, TcpSocket its_server)
      : client(std::move(its_client)), server(std::move(its_server)) {}

  TcpSocket client;
  TcpSocket server;
  std::array<HeldBytes, 2> ways = {HeldBytes(client, server, DelayLine::Direction::to_server),
                                   HeldBytes(server, client, DelayLine::Direction::to_client)};
};

class LoopbackDelayLine final : public DelayLine {
 public:
  LoopbackDelayLine(TcpSocket listener, uint16_t port, uint16_t server_port,
                    ArrivalTime arrival_time)
      : listener_(std::move(listener)),
        port_(port),
        server_port_(server_port),
        arrival_time_(std::move(arrival_time)),
        thread_([this] { serve(); }) {}

  ~LoopbackDelayLine() override {
    leaving_ = true;
    thread_.join();
  }

  uint16_t port() const override { return port_; }

 private:
  void serve() {
    [[maybe_unused]] const FineTimer timer;
    shorten_timer_slack();
    std::vector<char> room(64 << 10);
    while (!leaving_) {
      if (wait()) accept();
      for (DelayedConnection& connection : connections_) {
        for (HeldBytes& way : connection.ways) way.advance(room, arrival_time_);
      }
      connections_.remove_if([](const DelayedConnection& each) {
        return each.ways[0].is_over() && each.ways[1].is_over();
      });
    }
  }

  // Returns whether a client is waiting.
  bool wait() const {
    constexpr double longest_wait = 0.05;
    std::vector<pollfd> waits = {{.fd = listener_.get(), .events = POLLIN}};
    double until = monotonic_seconds() + longest_wait;
    for (const DelayedConnection& connection : connections_) {
      for (const HeldBytes& way : connection.ways) way.watch(waits, until);
    }
    return wait_for_sockets(waits, std::max(0.0, until - monotonic_seconds())) &&
           waits[0].revents != 0;
  }

  void accept() {
    TcpSocket client = listener_.accept();
    if (!client.valid()) return;
    TcpSocket server = connect_on_loopback(server_port_);
    if (server.valid()) connections_.emplace_back(std::move(client), std::move(server));
  }

  TcpSocket listener_;
  uint16_t port_;
  uint16_t server_port_;
  ArrivalTime arrival_time_;
  std::list<DelayedConnection> connections_;
  std::atomic<bool> leaving_ = false;
  std::thread thread_;
};

}  // namespace

Result<std::unique_ptr<DelayLine>> open_delay_line(uint16_t server_port,
                                                   DelayLine::ArrivalTime arrival_time) {
  auto [listener, port] = TRY(bind_on_loopback());
  if (::listen(listener.get(), SOMAXCONN) != 0) {
    return failure(Code::cannot_listen, "cannot listen on loopback",
                   {{"reason", last_socket_error()}});
  }
  return std::make_unique<LoopbackDelayLine>(std::move(listener), port, server_port,
                                             std::move(arrival_time));
}

}  // namespace plumb

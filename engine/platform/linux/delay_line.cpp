#include "platform/delay_line.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <deque>
#include <list>
#include <system_error>
#include <thread>
#include <vector>

#include "platform/linux/descriptor.h"
#include "platform/process.h"

namespace plumb {
namespace {

sockaddr_in on_loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// Invalid if nothing listens there.
Descriptor connect_on_loopback(uint16_t port) {
  Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval deadline{.tv_sec = 2};  // It holds for connect() too.
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof(deadline));
  const sockaddr_in address = on_loopback(port);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0)
    return Descriptor(-1);
  return socket;
}

// One direction of a connection.
class HeldBytes {
 public:
  HeldBytes(int from, int to, DelayLine::Direction direction)
      : from_(from), to_(to), direction_(direction) {
    const int yes = 1;
    ::setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
  }

  bool is_over() const { return has_ended_ && pieces_.empty(); }

  // Adds what it waits for, and lowers `until` to the time when it next has something to deliver.
  void watch(std::vector<pollfd>& waits, double& until) const {
    if (wants_more()) waits.push_back({.fd = from_, .events = POLLIN});
    if (is_blocked_) {
      waits.push_back({.fd = to_, .events = POLLOUT});
    } else if (!pieces_.empty()) {
      until = std::min(until, pieces_.front().due);
    }
  }

  void advance(std::span<char> room, const DelayLine::ArrivalTime& arrival_time) {
    if (is_over()) return;
    if (wants_more()) {
      const ssize_t count = ::recv(from_, room.data(), room.size(), MSG_DONTWAIT);
      has_ended_ = count == 0 || (count < 0 && errno != EAGAIN);
      if (count > 0) {
        pieces_.push_back({arrival_time(direction_, count), std::string(room.data(), count)});
        held_ += count;
      }
    }
    deliver();
    if (is_over()) ::shutdown(to_, SHUT_WR);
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
      const ssize_t count = ::send(to_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count < 0 && errno != EAGAIN) {
        has_ended_ = true;
        pieces_.clear();
        return;
      }
      const size_t sent = std::max<ssize_t>(count, 0);
      held_ -= sent;
      bytes.erase(0, sent);
      is_blocked_ = !bytes.empty();
      if (!is_blocked_) pieces_.pop_front();
    }
  }

  int from_;
  int to_;
  DelayLine::Direction direction_;
  std::deque<Piece> pieces_;
  size_t held_ = 0;
  bool is_blocked_ = false;
  bool has_ended_ = false;
};

struct DelayedConnection {
  Descriptor client;
  Descriptor server;
  std::array<HeldBytes, 2> ways = {
      HeldBytes(client.get(), server.get(), DelayLine::Direction::to_server),
      HeldBytes(server.get(), client.get(), DelayLine::Direction::to_client)};
};

class LinuxDelayLine final : public DelayLine {
 public:
  LinuxDelayLine(Descriptor listener, uint16_t port, uint16_t server_port, ArrivalTime arrival_time)
      : listener_(std::move(listener)),
        port_(port),
        server_port_(server_port),
        arrival_time_(std::move(arrival_time)),
        thread_([this] { serve(); }) {}

  ~LinuxDelayLine() override {
    leaving_ = true;
    thread_.join();
  }

  uint16_t port() const override { return port_; }

 private:
  void serve() {
    ::prctl(PR_SET_TIMERSLACK, 1);  // The usual 50 µs are half of a wired link's delay.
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
    const timespec timeout{0, static_cast<long>(1e9 * std::max(0.0, until - monotonic_seconds()))};
    return ::ppoll(waits.data(), waits.size(), &timeout, nullptr) > 0 && waits[0].revents != 0;
  }

  void accept() {
    Descriptor client(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client.valid()) return;
    Descriptor server = connect_on_loopback(server_port_);
    if (server.valid()) connections_.push_back({std::move(client), std::move(server)});
  }

  Descriptor listener_;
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
  Descriptor listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_in address = on_loopback(0);
  auto* general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (::bind(listener.get(), general, size) != 0 || ::listen(listener.get(), SOMAXCONN) != 0 ||
      ::getsockname(listener.get(), general, &size) != 0) {
    return failure(Code::cannot_listen, "there is no free port on loopback",
                   {{"reason", std::generic_category().message(errno)}});
  }
  return std::make_unique<LinuxDelayLine>(std::move(listener), ntohs(address.sin_port), server_port,
                                          std::move(arrival_time));
}

bool listens_on_loopback(uint16_t port) { return connect_on_loopback(port).valid(); }

}  // namespace plumb

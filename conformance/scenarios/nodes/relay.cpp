#include "conformance/scenarios/nodes/relay.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <memory>
#include <stdexcept>

#include "platform/process.h"
#include "transport/address.h"

namespace plumb {
namespace {

constexpr size_t zmtp_greeting_bytes = 64;
constexpr uint8_t zmtp_long_size = 2;

sockaddr_in loopback_port(uint16_t port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(port);
  return address;
}

int new_socket() { return ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); }

// -1 if nothing listens there.
int connect_to(const std::string& address, timeval deadline = {.tv_sec = 60}) {
  const sockaddr_in target = loopback_port(Address::parse(address).value().port);
  const int socket = new_socket();
  ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof(deadline));
  if (::connect(socket, reinterpret_cast<const sockaddr*>(&target), sizeof(target)) == 0) {
    return socket;
  }
  ::close(socket);
  return -1;
}

struct SocketPair {
  SocketPair(int dialer_end, int worker_end) : dialer(dialer_end), worker(worker_end) {
    const int on = 1;
    for (const int end : {dialer, worker}) {
      ::setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    }
  }
  SocketPair(const SocketPair&) = delete;
  SocketPair& operator=(const SocketPair&) = delete;
  ~SocketPair() {
    for (const int end : {dialer, worker}) ::close(end);
  }

  int dialer;
  int worker;
  bool over = false;
};

// Takes the first frame out of `bytes`, if all of it is there.
bool take_zmtp_frame(std::string& bytes, RelayedFrame& frame) {
  if (bytes.empty()) return false;
  frame.flags = static_cast<uint8_t>(bytes[0]);
  const size_t header = (frame.flags & zmtp_long_size) != 0 ? 9 : 2;
  if (bytes.size() < header) return false;
  uint64_t size = 0;
  for (size_t i = 1; i < header; ++i) size = size << 8 | static_cast<uint8_t>(bytes[i]);
  if (bytes.size() - header < size) return false;
  frame.body = bytes.substr(header, size);
  bytes.erase(0, header + size);
  const std::optional<Frame> ours = Frame::parse(frame.body);
  frame.kind = ours ? std::optional(ours->kind) : std::nullopt;
  return true;
}

std::string zmtp_bytes(const RelayedFrame& frame) {
  const bool is_long = frame.body.size() > UINT8_MAX;
  const int flags = (frame.flags & ~zmtp_long_size) | (is_long ? zmtp_long_size : 0);
  std::string bytes(1, static_cast<char>(flags));
  for (int shift = is_long ? 56 : 0; shift >= 0; shift -= 8) {
    bytes += static_cast<char>(uint64_t{frame.body.size()} >> shift);
  }
  return bytes + frame.body;
}

}  // namespace

// One direction of a connection.
struct Relay::Lane {
  struct Parcel {
    double due = 0;
    std::string bytes;
  };

  int from() const { return to_worker ? ends->dialer : ends->worker; }
  int to() const { return to_worker ? ends->worker : ends->dialer; }

  void queue(std::string bytes, const LinkQuality& quality) {
    const uint64_t earlier_stalls = carried / quality.bytes_between_stalls;
    carried += bytes.size();
    const uint64_t stalls = carried / quality.bytes_between_stalls - earlier_stalls;
    busy_until = std::max(busy_until, monotonic_seconds()) +
                 static_cast<double>(bytes.size()) / quality.bytes_per_second +
                 static_cast<double>(stalls) * quality.stall_seconds;
    parcels.push_back({busy_until + quality.delay, std::move(bytes)});
  }

  // What was sent before an end is still delivered.
  void deliver() {
    while (!parcels.empty() && parcels.front().due <= monotonic_seconds()) {
      std::string& bytes = parcels.front().bytes;
      const ssize_t sent = ::send(to(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && errno == EAGAIN) return;
      bytes.erase(0, sent < 0 ? bytes.size() : sent);
      if (bytes.empty()) parcels.pop_front();
    }
    ends->over |= ended && parcels.empty();
  }

  std::shared_ptr<SocketPair> ends;
  size_t connection = 0;
  bool to_worker = false;
  bool ended = false;
  std::string unparsed;
  std::deque<Parcel> parcels;
  uint64_t carried = 0;
  double busy_until = 0;
};

RelayRule at_nth(size_t nth, Kind kind, RelayRule rule) {
  return [=, rule = std::move(rule)](RelayedFrame& frame) mutable {
    const bool counts = frame.connection == 0 && frame.to_worker && frame.kind == kind;
    if (!counts || nth == 0) return Fate::pass;
    --nth;
    return nth == 0 ? rule(frame) : Fate::pass;
  };
}

Relay::Relay(const std::string& worker, RelayRule rule, LinkQuality quality)
    : worker_(worker), rule_(std::move(rule)), quality_(quality), listener_(new_socket()) {
  sockaddr_in address = loopback_port(0);
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(listener_, generic, size) != 0 || ::getsockname(listener_, generic, &size) != 0 ||
      ::listen(listener_, 16) != 0) {
    throw std::runtime_error("the relay cannot listen");
  }
  address_ = Address{"127.0.0.1", ntohs(address.sin_port)}.text();
  thread_ = std::thread([this] { serve(); });
}

Relay::~Relay() {
  stopping_ = true;
  ::shutdown(listener_, SHUT_RDWR);  // Wakes the thread.
  thread_.join();
  ::close(listener_);
}

std::vector<Passage> Relay::passages() const {
  const std::lock_guard lock(mutex_);
  return passages_;
}

uint64_t Relay::frames_of(Kind kind) const {
  return std::ranges::count(passages(), std::optional(kind), &Passage::kind);
}

uint64_t Relay::payload_bytes_of(Kind kind) const {
  uint64_t bytes = 0;
  for (const Passage& passage : passages()) {
    if (passage.kind == kind) bytes += passage.bytes - Frame::header_bytes;
  }
  return bytes;
}

void Relay::serve() {
  while (!stopping_) {
    wait_for_work();
    admit();
    for (Lane& lane : lanes_) {
      take_in(lane);
      if (!black_hole_) lane.deliver();
    }
    lanes_.remove_if([](const Lane& lane) { return lane.ends->over; });
  }
}

void Relay::wait_for_work() const {
  std::vector<pollfd> waits = {{listener_, POLLIN, 0}};
  double seconds = 0.1;
  for (const Lane& lane : lanes_) {
    if (!lane.ended) waits.push_back({lane.from(), POLLIN, 0});
    if (lane.parcels.empty() || black_hole_) continue;
    const double until_due = lane.parcels.front().due - monotonic_seconds();
    if (until_due > 0) {
      seconds = std::min(seconds, until_due);
    } else {
      waits.push_back({lane.to(), POLLOUT, 0});
    }
  }
  const timespec limit{0, static_cast<long>(seconds * 1e9)};
  ::ppoll(waits.data(), waits.size(), &limit, nullptr);
}

void Relay::admit() {
  pollfd wait{listener_, POLLIN, 0};
  if (::poll(&wait, 1, 0) <= 0) return;
  const int dialer = ::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
  if (dialer < 0) return;
  const auto ends = std::make_shared<SocketPair>(dialer, connect_to(worker_));
  if (ends->worker < 0) return;
  for (const bool to_worker : {true, false}) lanes_.push_back({ends, connections_, to_worker});
  ++connections_;
}

void Relay::take_in(Lane& lane) {
  if (lane.ended) return;
  char chunk[1 << 16];
  const ssize_t got = ::recv(lane.from(), chunk, sizeof(chunk), MSG_DONTWAIT);
  lane.ended = got == 0 || (got < 0 && errno != EAGAIN);
  if (got <= 0) return;
  lane.unparsed.append(chunk, got);
  // Each side sends the rest of its greeting only once it has seen the start of the other's.
  if (lane.carried < zmtp_greeting_bytes) {
    const std::string greeting = lane.unparsed.substr(0, zmtp_greeting_bytes - lane.carried);
    lane.unparsed.erase(0, greeting.size());
    lane.queue(greeting, quality_);
  }
  RelayedFrame frame{lane.connection, lane.to_worker};
  while (!lane.ended && take_zmtp_frame(lane.unparsed, frame)) judge(lane, frame);
}

void Relay::judge(Lane& lane, RelayedFrame frame) {
  const Fate fate = rule_ ? rule_(frame) : Fate::pass;
  lane.ended = fate == Fate::cut;
  black_hole_ |= fate == Fate::black_hole;
  if (lane.ended || black_hole_) return;
  lane.queue(zmtp_bytes(frame), quality_);
  const std::lock_guard lock(mutex_);
  passages_.push_back({frame.to_worker, frame.kind, frame.body.size()});
}

bool can_connect(const std::string& address) {
  const int socket = connect_to(address, {.tv_usec = 500'000});
  return socket >= 0 && ::close(socket) == 0;
}

StrayConnection::StrayConnection(const std::string& address, std::string_view bytes)
    : socket_(connect_to(address)) {
  if (socket_ < 0) throw std::runtime_error("nothing listens on " + address);
  ::send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool StrayConnection::send(std::string_view bytes) const {
  return ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

StrayConnection::~StrayConnection() { ::close(socket_); }

}  // namespace plumb

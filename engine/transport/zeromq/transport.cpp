// A worker listens with one STREAM socket, on one port. Whoever dials it, root or worker, has a
// STREAM socket of its own for that connection. ZeroMQ moves the bytes, and ZmtpSession reads them:
// its other sockets hold any number of a message's parts, and cannot end a connection.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <utility>

#include "base/strings.h"
#include "platform/host.h"
#include "platform/process.h"
#include "transport/transports.h"
#include "transport/zeromq/closure.h"
#include "transport/zeromq/socket.h"
#include "transport/zeromq/zmtp.h"

namespace plumb {
namespace {

using ZmtpStage = ZmtpSession::Stage;
using ZmtpFault = ZmtpSession::Fault;

constexpr uint64_t most_unsent_to_a_stranger = 64 << 10;
constexpr uint64_t most_unsent_at_first = 64 << 20;
constexpr int farewell_ms = 200;

struct Channel {
  ZmtpSession session;
  std::string route;  // ZeroMQ's id for the connection; empty until there is one.
  uint64_t most_unsent = most_unsent_to_a_stranger;
  UnsentBytes unsent = std::make_shared<std::atomic<size_t>>(0);
};

struct Accepted {
  Channel channel;
  uint64_t number = 0;  // In the order of arrival.
  bool kept = false;
};

struct Dialed {
  Channel channel;
  Address address;
  ZmqSocket socket = {};
  ZmqSocket monitor = {};                 // Until it connects: reports each refusal.
  std::vector<std::string> waiting = {};  // For the handshake to end.
  double started = monotonic_seconds();
  int attempts = 0;
  bool was_refused = false;

  void stop_monitor() {
    if (monitor) zmq_socket_monitor(socket.get(), nullptr, 0);
    monitor = {};
  }
};

class ZmqTransport final : public Transport {
 public:
  Status prepare(const std::optional<ClusterKey>& key) {
    if (!context_) return no_sockets();
    if (key) key_ = TRY(CurveKeyPair::of(*key));
    return {};
  }

  Status listen(Address& address) {
    constexpr int waiting_connections = 4096;
    // All other workers may dial at once. Most descriptors stay free for the job.
    most_strangers_ = std::clamp<uint64_t>(raise_descriptor_limit(4096) / 4, 1, 160);
    listener_ = ZmqSocket(context_.get(), ZMQ_STREAM);
    accepts_ = ZmqSocket(context_.get(), ZMQ_PAIR);
    const char* events = "inproc://accepts";
    const bool ready = configure(listener_, address) && accepts_ && accepts_.set(ZMQ_RCVHWM, 1) &&
                       listener_.set(ZMQ_BACKLOG, waiting_connections) &&
                       zmq_socket_monitor(listener_.get(), events, ZMQ_EVENT_ACCEPTED) == 0 &&
                       zmq_connect(accepts_.get(), events) == 0;
    if (!ready) return no_sockets();
    if (zmq_bind(listener_.get(), ("tcp://" + address.text()).c_str()) != 0) {
      const std::string reason = zmq_strerror(zmq_errno());
      return failure(Code::cannot_listen,
                     fmt::format("cannot listen on {}: {}", address.text(), reason),
                     {{"address", address.text()}, {"reason", reason}});
    }
    char bound[512] = {};
    size_t length = sizeof(bound) - 1;
    zmq_getsockopt(listener_.get(), ZMQ_LAST_ENDPOINT, bound, &length);
    const std::string_view endpoint(bound);
    const auto port = parse_count(endpoint.substr(endpoint.rfind(':') + 1));
    address.port = static_cast<uint16_t>(port.value_or(address.port));
    return {};
  }

  std::string_view name() const override { return "zeromq"; }

  Result<Connection> dial(const std::string& text) override {
    const std::optional<Address> address = Address::parse(text);
    if (!address) {
      return failure(Code::worker_unreachable, "a worker's address is not HOST:PORT",
                     {{"worker", text}});
    }
    Connection connection = fmt::format("d{}", ++connections_);
    Dialed dialed{{ZmtpSession(false, key_), "", most_unsent_at_first}, *address};
    if (!open_socket(dialed)) return no_sockets();
    connect(connection, dialed_.emplace(connection, std::move(dialed)).first->second);
    return connection;
  }

  // Bytes queued for the peers of earlier jobs cannot be reclaimed, so the total has a limit too.
  void keep(const Connection& connection, uint64_t most_unsent) override {
    if (const auto dialed = dialed_.find(connection); dialed != dialed_.end()) {
      dialed->second.channel.most_unsent = most_unsent;
    } else if (const auto accepted = accepted_.find(connection); accepted != accepted_.end()) {
      accepted->second.channel.most_unsent = most_unsent;
      accepted->second.kept = true;
    } else {
      report(connection, {connection_closed});
    }
    const auto kept = static_cast<uint64_t>(
        std::ranges::count_if(accepted_, [](const auto& each) { return each.second.kept; }));
    most_unsent_to_one_ = std::max(most_unsent_to_one_, most_unsent);
    shares_of_unsent_ = dialed_.size() + kept + spare_shares;
  }

  void send(const Connection& to, std::string frame) override {
    std::optional<Closure> closure;
    if (const auto dialed = dialed_.find(to); dialed != dialed_.end()) {
      if (dialed->second.channel.session.stage() != ZmtpStage::open) {
        dialed->second.waiting.push_back(std::move(frame));
        return;
      }
      closure = send_frame(dialed->second.socket, dialed->second.channel, frame);
    } else if (const auto accepted = accepted_.find(to); accepted != accepted_.end()) {
      closure = send_frame(listener_, accepted->second.channel, frame);
    }
    if (closure) end(to, std::move(*closure));
  }

  // Only the dialing end closes. If the listener did, a TCP reset could discard its last frames.
  void close(const Connection& connection, bool lost) override {
    if (const auto dialed = dialed_.find(connection); dialed != dialed_.end()) {
      dialed->second.socket.set(ZMQ_LINGER, lost ? 0 : farewell_ms);
      dialed->second.stop_monitor();
      dialed_.erase(dialed);
    } else if (const auto accepted = accepted_.find(connection); accepted != accepted_.end()) {
      accepted->second.channel.most_unsent = most_unsent_to_a_stranger;
      accepted->second.kept = false;
    }
  }

  // Connections outside the job are read even when the caller will not wait, or their connections
  // would pile up between its calls.
  std::optional<Arrival> receive(double seconds) override {
    if (arrivals_.empty() && poll(seconds) && arrivals_.empty()) {
      const double deadline = monotonic_seconds() + max_poll_interval();
      while (poll(0) && arrivals_.empty() && monotonic_seconds() < deadline) {
      }
    }
    if (arrivals_.empty()) return std::nullopt;
    Arrival first = std::move(arrivals_.front());
    arrivals_.pop_front();
    return first;
  }

  std::optional<Closure> explain_silence(const Connection& connection) const override {
    const auto found = dialed_.find(connection);
    if (found == dialed_.end()) return std::nullopt;
    const Dialed& dialed = found->second;
    if (!dialed.channel.route.empty() || dialed.attempts != 0) return std::nullopt;
    return dialed.was_refused ? explain_refusal(key_, dialed.address)
                              : explain_dropped_port(dialed.address);
  }

  ~ZmqTransport() override {
    while (!dialed_.empty()) close(dialed_.begin()->first, true);
    if (listener_) listener_.set(ZMQ_LINGER, farewell_ms);
  }

 private:
  static constexpr uint64_t spare_shares = 4;
  static constexpr int reads_in_a_turn = 64;
  static constexpr int monitor_events = 1000;  // The most that ZeroMQ queues.
  static constexpr uint64_t most_reads_before_room = 8 * uint64_t{monitor_events};

  static Finding no_sockets() {
    return failure(Code::insufficient_memory, "the system refused to open a socket",
                   {{"reason", zmq_strerror(zmq_errno())}},
                   "raise the limit on open files (ulimit -n), or use fewer nodes");
  }

  // ZeroMQ's limit on sending would also hold back the message that ends a connection.
  static bool configure(ZmqSocket& socket, const Address& address) {
    constexpr int most_unread_pieces = 256;  // Of up to 8 KiB, for each connection.
    return socket && socket.set(ZMQ_RCVHWM, most_unread_pieces) && socket.set(ZMQ_SNDHWM, 0) &&
           socket.set(ZMQ_TCP_KEEPALIVE, 1) && socket.set(ZMQ_IPV6, address.is_ipv6() ? 1 : 0);
  }

  bool open_socket(Dialed& dialed) {
    const std::string events = fmt::format("inproc://events-{}", ++connections_);
    dialed.channel.route.clear();
    dialed.socket = {context_.get(), ZMQ_STREAM};
    dialed.monitor = {context_.get(), ZMQ_PAIR};
    return dialed.monitor && configure(dialed.socket, dialed.address) &&
           zmq_socket_monitor(dialed.socket.get(), events.c_str(), ZMQ_EVENT_CONNECT_RETRIED) ==
               0 &&
           zmq_connect(dialed.monitor.get(), events.c_str()) == 0;
  }

  void connect(const Connection& connection, Dialed& dialed) {
    if (zmq_connect(dialed.socket.get(), ("tcp://" + dialed.address.text()).c_str()) == 0) return;
    end(connection, {zmq_strerror(zmq_errno())});
  }

  void report(const Connection& connection, Closure closure) {
    arrivals_.push_back({connection, "", std::move(closure.reason), std::move(closure.advice)});
  }

  void end(const Connection& connection, Closure closure) {
    const auto accepted = accepted_.find(connection);
    if (accepted == accepted_.end()) {
      report(connection, std::move(closure));
      close(connection, true);
      return;
    }
    if (accepted->second.kept) report(connection, std::move(closure));
    hang_up(accepted->second.channel.route);
    accepted_.erase(accepted);
  }

  void hang_up(std::string_view route) {
    ZmqMessage nothing;
    listener_.send(route, nothing);
  }

  // If this fails the connection has ended, and the news of that follows the peer's last bytes.
  void write(ZmqSocket& socket, const Channel& channel, std::string bytes) {
    if (bytes.empty()) return;
    ZmqMessage message(std::move(bytes), channel.unsent, unsent_);
    socket.send(channel.route, message);
  }

  std::optional<Closure> send_frame(ZmqSocket& socket, Channel& channel, std::string_view frame) {
    if (*channel.unsent > channel.most_unsent ||
        *unsent_ / shares_of_unsent_ > most_unsent_to_one_) {
      return Closure{"it does not read what is sent to it"};
    }
    write(socket, channel, channel.session.encode(frame));
    return std::nullopt;
  }

  ZmtpSession::Received take_in(const Connection& from, ZmqSocket& socket, Channel& channel,
                                std::string_view bytes) {
    ZmtpSession::Received received = channel.session.receive(bytes);
    write(socket, channel, std::move(received.answer));
    for (std::string& frame : received.frames) arrivals_.push_back({from, std::move(frame)});
    return received;
  }

  // Returns whether any socket had something.
  bool poll(double seconds) {
    items_.clear();
    const auto watch = [&](const ZmqSocket& socket) {
      if (socket) items_.push_back({socket.get(), 0, ZMQ_POLLIN, 0});
    };
    for (const auto& [connection, dialed] : dialed_) {
      watch(dialed.socket);
      watch(dialed.monitor);
    }
    watch(listener_);
    watch(accepts_);
    const auto milliseconds = static_cast<long>(std::ceil(1000 * seconds));
    if (zmq_poll(items_.data(), static_cast<int>(items_.size()), milliseconds) <= 0) return false;

    const zmq_pollitem_t* item = items_.data();
    for (auto next = dialed_.begin(); next != dialed_.end();) {
      auto& [connection, dialed] = *next++;  // Reading may end it.
      const bool has_bytes = (item++)->revents != 0;
      const bool was_refused = dialed.monitor && (item++)->revents != 0;
      if (has_bytes) {
        read_turn([&, from = Connection(connection)] { return read_dialed(from); });
      } else if (was_refused) {
        read_refusal(Connection(connection), dialed);
      }
    }
    if (!listener_) return true;
    const bool has_unread = item[0].revents != 0;
    if (has_unread) read_turn([&] { return read_listener(); });
    if (item[1].revents != 0 && (!has_unread || reads_since_room_ > most_reads_before_room))
      make_room();
    return true;
  }

  template <class Read>
  void read_turn(const Read& read) {
    const size_t before = arrivals_.size();
    for (int reads = 0; reads < reads_in_a_turn && arrivals_.size() == before && read();) ++reads;
  }

  void read_refusal(const Connection& connection, Dialed& dialed) {
    constexpr double starting_seconds = 2;  // For a worker that was started a moment ago.
    ZmqMessage event;
    ZmqMessage endpoint;
    dialed.monitor.receive(event, endpoint);
    const double waited = monotonic_seconds() - dialed.started;
    // ZeroMQ reports it alike when the system gives up, which Windows does after 21 s.
    constexpr double latest_refusal_seconds = 15;
    dialed.was_refused |= waited < latest_refusal_seconds;
    if (waited < starting_seconds) return;
    end(connection, dialed.was_refused ? explain_refusal(key_, dialed.address)
                                       : explain_dropped_port(dialed.address));
  }

  // Returns whether there may be more to read.
  bool read_dialed(const Connection& connection) {
    constexpr int most_attempts = 20;
    Dialed& dialed = dialed_.at(connection);
    Channel& channel = dialed.channel;
    ZmqMessage route;
    ZmqMessage message;
    if (!dialed.socket.receive(route, message)) return false;
    if (channel.route.empty()) {
      dialed.stop_monitor();
      channel.route = route.bytes();
      write(dialed.socket, channel, channel.session.greeting());
      return true;
    }
    // A worker that is flooded with connections may drop a connection before it has read from it.
    const bool ended = message.bytes().empty();
    if (ended && !channel.session.has_heard() && ++dialed.attempts < most_attempts &&
        open_socket(dialed)) {
      connect(connection, dialed);
      return false;
    }
    const ZmtpFault fault = take_in(connection, dialed.socket, channel, message.bytes()).fault;
    if (ended || fault != ZmtpFault::none) {
      end(connection, explain_closure(channel.session.stage(), fault, key_, dialed.address));
      return false;
    }
    if (channel.session.stage() != ZmtpStage::open) return true;
    for (const std::string& frame : std::exchange(dialed.waiting, {})) {
      write(dialed.socket, channel, channel.session.encode(frame));
    }
    return true;
  }

  bool read_listener() {
    ZmqMessage route;
    ZmqMessage message;
    if (!listener_.receive(route, message)) return false;
    ++reads_since_room_;
    const Connection connection = "r" + std::string(route.bytes());
    const auto known = accepted_.find(connection);
    if (known == accepted_.end()) {
      if (!message.bytes().empty()) return true;  // Read before we hung up.
      accepted_.emplace(connection, Accepted{{ZmtpSession(true, key_), std::string(route.bytes())},
                                             ++connections_});
      return true;
    }
    const ZmtpSession::Received received =
        take_in(connection, listener_, known->second.channel, message.bytes());
    if (message.bytes().empty() || received.fault != ZmtpFault::none ||
        (received.multipart && !known->second.kept)) {
      end(connection, {connection_closed});
    }
    return true;
  }

  // Backpressure on accept. ZeroMQ accepts connections by itself, and each holds memory until it is
  // read, even after it has closed. It pauses only while its monitor's queue is full, so that queue
  // is drained only here, once the earlier connections have been read.
  void make_room() {
    reads_since_room_ = 0;
    if (accepted_.size() > most_strangers_) drop_strangers();
    for (int i = 0; i < monitor_events; ++i) {
      ZmqMessage event;
      ZmqMessage endpoint;
      if (!accepts_.receive(event, endpoint)) break;
    }
  }

  // Drops connections outside the job, oldest first, from the handshake stage that has the most.
  // Wherever a flood stalls, a real root is the newest at that stage, and so gets through.
  void drop_strangers() {
    std::map<ZmtpStage, std::map<uint64_t, Connection>> crowds;
    uint64_t strangers = 0;
    for (const auto& [connection, accepted] : accepted_) {
      if (accepted.kept) continue;
      crowds[accepted.channel.session.stage()].emplace(accepted.number, connection);
      ++strangers;
    }
    for (; strangers > most_strangers_; --strangers) {
      const auto size = [](const auto& stage) { return stage.second.size(); };
      auto& crowd = std::ranges::max_element(crowds, {}, size)->second;
      end(crowd.extract(crowd.begin()).mapped(), {connection_closed});
    }
  }

  struct Terminator {
    void operator()(void* context) const {
      while (zmq_ctx_term(context) != 0 && zmq_errno() == EINTR) {
      }
    }
  };

  std::unique_ptr<void, Terminator> context_{zmq_ctx_new()};
  std::optional<CurveKeyPair> key_;
  ZmqSocket listener_;
  ZmqSocket accepts_;  // Its monitor.
  uint64_t reads_since_room_ = 0;
  std::map<Connection, Accepted> accepted_;
  std::map<Connection, Dialed> dialed_;
  uint64_t connections_ = 0;
  uint64_t most_strangers_ = 0;
  UnsentBytes unsent_ = std::make_shared<std::atomic<size_t>>(0);
  uint64_t most_unsent_to_one_ = most_unsent_at_first;
  uint64_t shares_of_unsent_ = spare_shares;
  std::vector<zmq_pollitem_t> items_;
  std::deque<Arrival> arrivals_;
};

}  // namespace

Result<std::unique_ptr<Transport>> zeromq_dialer(const std::optional<ClusterKey>& key) {
  auto transport = std::make_unique<ZmqTransport>();
  TRY(transport->prepare(key));
  return transport;
}

Result<std::unique_ptr<Transport>> zeromq_listener(Address& address,
                                                   const std::optional<ClusterKey>& key) {
  auto transport = std::make_unique<ZmqTransport>();
  TRY(transport->prepare(key));
  TRY(transport->listen(address));
  return transport;
}

}  // namespace plumb

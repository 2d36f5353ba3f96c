// A worker listens with one ROUTER, on one port. Whoever dials it, root or worker, has a DEALER of
// its own for that connection, whose monitor says when and how the connection ends.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <map>

#include "base/strings.h"
#include "cluster/frame.h"
#include "cluster/transports.h"
#include "cluster/zeromq/socket.h"
#include "platform/process.h"

namespace plumb {
namespace {

struct Dialed {
  ZmqSocket socket;
  ZmqSocket monitor;
  double started = monotonic_seconds();
  bool greeted = false;
};

class ZmqTransport final : public Transport {
 public:
  explicit ZmqTransport(const std::optional<ClusterKey>& key) : secret_(key) {}

  Status prepare() {
    if (!context_) return no_sockets();
    if (!secret_) return {};
    char secret[41];
    char shown[41];
    zmq_z85_encode(secret, secret_->data(), secret_->size());
    if (zmq_curve_public(shown, secret) != 0) {
      return failure(Code::unsupported_feature, "this ZeroMQ was built without CURVE", {},
                     "install a ZeroMQ that has it, such as Debian's");
    }
    zmq_z85_decode(public_.data(), shown);
    return {};
  }

  Status listen(Address& address) {
    gate_ = ZmqSocket(context_.get(), ZMQ_REP);
    router_ = ZmqSocket(context_.get(), ZMQ_ROUTER);
    // With a domain, even keyless peers must greet properly, so no other protocol is mistaken.
    const char domain[] = {'p', 'l', 'u', 'm', 'b'};
    const bool ready = gate_ && zmq_bind(gate_.get(), "inproc://zeromq.zap.01") == 0 &&
                       configure(router_, address) && router_.set(ZMQ_ROUTER_MANDATORY, 1) &&
                       router_.set(ZMQ_ZAP_DOMAIN, domain) &&
                       (!secret_ || (router_.set(ZMQ_CURVE_SERVER, 1) &&
                                     router_.set(ZMQ_CURVE_SECRETKEY, *secret_)));
    if (!ready) return no_sockets();
    if (lower_case(address.host) == "localhost") address.host = "127.0.0.1";
    if (zmq_bind(router_.get(), ("tcp://" + address.text()).c_str()) != 0) {
      const std::string reason = zmq_strerror(zmq_errno());
      return failure(Code::cannot_listen,
                     fmt::format("cannot listen on {}: {}", address.text(), reason),
                     {{"address", address.text()}, {"reason", reason}});
    }
    char bound[512] = {};
    size_t length = sizeof(bound) - 1;
    zmq_getsockopt(router_.get(), ZMQ_LAST_ENDPOINT, bound, &length);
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
    Connection connection = fmt::format("d{}", ++dials_);
    const std::string events = "inproc://events-" + connection;
    Dialed dialed{{context_.get(), ZMQ_DEALER}, {context_.get(), ZMQ_PAIR}};
    ZmqSocket& socket = dialed.socket;
    const bool ready = dialed.monitor && configure(socket, *address) &&
                       socket.set(ZMQ_RECONNECT_IVL, 100) &&
                       (!secret_ || (socket.set(ZMQ_CURVE_SERVERKEY, public_) &&
                                     socket.set(ZMQ_CURVE_PUBLICKEY, public_) &&
                                     socket.set(ZMQ_CURVE_SECRETKEY, *secret_))) &&
                       zmq_socket_monitor(socket.get(), events.c_str(), watched_events) == 0 &&
                       zmq_connect(dialed.monitor.get(), events.c_str()) == 0;
    if (!ready) return no_sockets();
    if (zmq_connect(socket.get(), ("tcp://" + address->text()).c_str()) != 0) {
      end(connection, zmq_strerror(zmq_errno()));
    }
    dialed_.emplace(connection, std::move(dialed));
    return connection;
  }

  void send(const Connection& to, std::string frame) override {
    const auto dialed = dialed_.find(to);
    if (dialed != dialed_.end()) {
      // A frame that is dropped would leave a gap. Before the greeting, the monitor knows more.
      if (!dialed->second.socket.send(frame) && dialed->second.greeted) end(to, closed);
    } else if (to[0] == 'r' && !(router_.send(to.substr(1), true) && router_.send(frame))) {
      end(to, closed);
    }
  }

  void close(const Connection& connection, bool lost) override {
    const auto dialed = dialed_.find(connection);
    if (dialed == dialed_.end()) return;
    dialed->second.socket.set(ZMQ_LINGER, lost ? 0 : farewell_ms);
    zmq_socket_monitor(dialed->second.socket.get(), nullptr, 0);
    dialed_.erase(dialed);
  }

  std::optional<Arrival> receive(double seconds) override {
    if (arrivals_.empty()) poll(seconds);
    if (arrivals_.empty()) return std::nullopt;
    Arrival first = std::move(arrivals_.front());
    arrivals_.pop_front();
    return first;
  }

  ~ZmqTransport() override {
    while (!dialed_.empty()) close(dialed_.begin()->first, true);
    if (router_) router_.set(ZMQ_LINGER, farewell_ms);
  }

 private:
  static constexpr int farewell_ms = 200;
  static constexpr const char* closed = "the connection was closed";
  static constexpr int watched_events =
      ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED;

  static Finding no_sockets() {
    return failure(Code::insufficient_memory, "the system refused to open a socket",
                   {{"reason", zmq_strerror(zmq_errno())}},
                   "raise the limit on open files (ulimit -n), or use fewer nodes");
  }

  static bool configure(ZmqSocket& socket, const Address& address) {
    constexpr int64_t longest_frame = Frame::header_bytes + Frame::most_payload + 64;  // And CURVE.
    constexpr int most_queued_frames = 1 << 18;
    return socket && socket.set(ZMQ_MAXMSGSIZE, longest_frame) &&
           socket.set(ZMQ_SNDHWM, most_queued_frames) && socket.set(ZMQ_TCP_KEEPALIVE, 1) &&
           socket.set(ZMQ_IPV6, address.is_ipv6() ? 1 : 0);
  }

  void end(const Connection& connection, std::string reason, std::string advice = {}) {
    arrivals_.push_back({connection, "", std::move(reason), std::move(advice)});
  }

  void poll(double seconds) {
    items_.clear();
    const auto watch = [&](const ZmqSocket& socket) {
      items_.push_back({socket.get(), 0, ZMQ_POLLIN, 0});
    };
    for (const auto& [connection, dialed] : dialed_) {
      watch(dialed.socket);
      watch(dialed.monitor);
    }
    if (router_) {
      watch(router_);
      watch(gate_);
    }
    const auto milliseconds = static_cast<long>(std::ceil(1000 * seconds));
    if (zmq_poll(items_.data(), static_cast<int>(items_.size()), milliseconds) <= 0) return;
    const zmq_pollitem_t* item = items_.data();
    for (auto& [connection, dialed] : dialed_) {
      // A worker's last words come before the news that it has gone.
      if (item[0].revents != 0) {
        read_frame(connection, dialed.socket);
      } else if (item[1].revents != 0) {
        read_event(connection, dialed);
      }
      item += 2;
    }
    if (router_ && item[0].revents != 0) read_routed_frame();
    if (router_ && item[1].revents != 0) admit();
  }

  // A message of several parts is none of ours, and arrives as an empty frame.
  void read_frame(const Connection& connection, ZmqSocket& socket) {
    std::vector<std::string> parts = socket.receive();
    if (parts.empty()) return;
    arrivals_.push_back({connection, parts.size() == 1 ? std::move(parts[0]) : ""});
  }

  void read_routed_frame() {
    std::vector<std::string> parts = router_.receive();
    if (parts.empty()) return;
    arrivals_.push_back({"r" + parts[0], parts.size() == 2 ? std::move(parts[1]) : ""});
  }

  void read_event(const Connection& connection, Dialed& dialed) {
    constexpr double starting_seconds = 2;  // For a worker that was started a moment ago.
    const std::vector<std::string> parts = dialed.monitor.receive();
    uint16_t event = 0;
    if (parts.empty() || parts[0].size() < sizeof(event)) return;
    std::memcpy(&event, parts[0].data(), sizeof(event));
    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      dialed.greeted = true;
    } else if (event == ZMQ_EVENT_DISCONNECTED && dialed.greeted) {
      end(connection, closed);
    } else if (event == ZMQ_EVENT_DISCONNECTED) {
      end(connection,
          secret_ ? "it hung up: it has another --cluster-key or none, or is no Plumbline worker"
                  : "it hung up: it needs a --cluster-key, or is no Plumbline worker",
          secret_ ? "copy the root's key there, and start `plumb worker --cluster-key FILE`"
                  : "copy the worker's key here, and add `--cluster-key FILE` to this command");
    } else if (monotonic_seconds() - dialed.started > starting_seconds) {
      end(connection, "nothing accepts connections there",
          "start `plumb worker` there, and check the port and the firewall. Without a key it "
          "listens on loopback only: run `plumb keygen`, copy cluster.key to every node, and give "
          "`--cluster-key cluster.key` to the worker and to this command");
    }
  }

  // CURVE proves that a peer owns its key. We check that it is the cluster's key (RFC 27).
  void admit() {
    const std::vector<std::string> request = gate_.receive();
    if (request.size() < 6) return;
    const std::string_view ours(reinterpret_cast<const char*>(public_.data()), public_.size());
    const bool welcome =
        !secret_ || (request.size() == 7 && request[5] == "CURVE" && request[6] == ours);
    for (const std::string& part :
         {request[0], request[1], std::string(welcome ? "200" : "400"), {}, {}}) {
      gate_.send(part, true);
    }
    gate_.send("");
  }

  struct Terminator {
    void operator()(void* context) const {
      while (zmq_ctx_term(context) != 0 && zmq_errno() == EINTR) {
      }
    }
  };

  std::unique_ptr<void, Terminator> context_{zmq_ctx_new()};
  std::optional<ClusterKey> secret_;
  ClusterKey public_{};
  ZmqSocket gate_;
  ZmqSocket router_;
  std::map<Connection, Dialed> dialed_;
  uint64_t dials_ = 0;
  std::vector<zmq_pollitem_t> items_;
  std::deque<Arrival> arrivals_;
};

}  // namespace

Result<std::unique_ptr<Transport>> zeromq_dialer(const std::optional<ClusterKey>& key) {
  auto transport = std::make_unique<ZmqTransport>(key);
  TRY(transport->prepare());
  return transport;
}

Result<std::unique_ptr<Transport>> zeromq_listener(Address& address,
                                                   const std::optional<ClusterKey>& key) {
  auto transport = std::make_unique<ZmqTransport>(key);
  TRY(transport->prepare());
  TRY(transport->listen(address));
  return transport;
}

}  // namespace plumb

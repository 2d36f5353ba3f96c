#include <fmt/core.h>

#include <algorithm>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <thread>

#include "platform/process.h"
#include "platform/socket.h"
#include "server/connection.h"

namespace plumb::server {
namespace {

using asio::ip::tcp;
using boost::system::error_code;

class Listener final : public HttpTransport {
 public:
  Listener(Address address, size_t most_connections, HttpHandler& handler)
      : address_(std::move(address)), most_connections_(most_connections), all_{handler} {}

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  ~Listener() override {
    is_stopping_ = true;
    if (thread_.joinable()) thread_.join();
    for (Connection* each : all_.open) each->stop_handler();
  }

  Status start() {
    error_code error;
    tcp::resolver resolver(io_);
    for (const auto& each : resolver.resolve(address_.host, std::to_string(address_.port),
                                             tcp::resolver::numeric_service, error)) {
      error = listen_on(each.endpoint());
      // If the port is in use, fail rather than share it with another server on a different
      // address.
      if (!error || error == asio::error::address_in_use) break;
    }
    if (error) {
      return failure(Code::cannot_listen,
                     fmt::format("cannot listen on {}: {}", address_.text(), error.message()),
                     {{"address", address_.text()}, {"reason", error.message()}});
    }
    asio::co_spawn(io_, accept_all(), asio::detached);
    asio::co_spawn(io_, keep_deadlines(), asio::detached);
    thread_ = std::thread([this] { io_.run(); });
    return {};
  }

  const Address& address() const override { return address_; }

 private:
  error_code listen_on(const tcp::endpoint& endpoint) try {
    if (would_share_port(endpoint.port(), endpoint.address().is_unspecified()))
      return asio::error::address_in_use;
    tcp::acceptor acceptor(io_, endpoint.protocol());
    keep_from_children(acceptor.native_handle());
    allow_quick_rebind(acceptor.native_handle());
    if (endpoint.address().is_v6()) acceptor.set_option(asio::ip::v6_only(false));
    acceptor.bind(endpoint);
    acceptor.listen();
    address_.port = acceptor.local_endpoint().port();
    acceptor_ = std::move(acceptor);
    return {};
  } catch (const boost::system::system_error& fault) {
    return fault.code();
  }

  asio::awaitable<void> pause(int milliseconds) {
    asio::steady_timer timer(io_, std::chrono::milliseconds(milliseconds));
    co_await timer.async_wait(asio::use_awaitable);
  }

  // Closes the connection that has been idle longest, among those without a running handler.
  bool close_idlest() {
    Connection* idlest = nullptr;
    for (Connection* each : all_.open) {
      if (each->is_closed() || each->has_handler()) continue;
      if (idlest == nullptr || each->last_progress() < idlest->last_progress()) idlest = each;
    }
    if (idlest != nullptr) idlest->close();
    return idlest != nullptr;
  }

  void adopt(tcp::socket socket) try {
    keep_from_children(socket.native_handle());
    auto connection = std::make_shared<Connection>(std::move(socket), all_);
    const auto is_open = [](const Connection* each) { return !each->is_closed(); };
    if (all_.open.size() > most_connections_ &&
        std::cmp_greater(std::ranges::count_if(all_.open, is_open), most_connections_)) {
      close_idlest();
    }
    asio::co_spawn(io_, Connection::serve(std::move(connection)), asio::detached);
  } catch (const std::bad_alloc&) {
    close_idlest();
  }

  asio::awaitable<void> accept_all() {
    while (true) {
      error_code error;
      tcp::socket socket(io_);
      co_await acceptor_.async_accept(socket, asio::redirect_error(asio::use_awaitable, error));
      if (!error) {
        adopt(std::move(socket));
      } else if (error != asio::error::no_descriptors || !close_idlest()) {
        co_await pause(10);
      }
    }
  }

  asio::awaitable<void> keep_deadlines() {
    while (!is_stopping_) {
      co_await pause(100);
      const double now = monotonic_seconds();
      for (Connection* each : all_.open) each->check_deadline(now);
    }
    const double end = monotonic_seconds() + 1;
    while (std::ranges::any_of(all_.open, &Connection::is_answering) && monotonic_seconds() < end)
      co_await pause(10);
    io_.stop();
  }

  Address address_;
  size_t most_connections_;
  Connections all_;  // It outlives io_, whose coroutines own the connections.
  asio::io_context io_{1};
  tcp::acceptor acceptor_{io_};
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace

Result<std::unique_ptr<HttpTransport>> HttpTransport::open(const Address& address,
                                                           size_t most_connections,
                                                           HttpHandler& handler) {
  auto listener = std::make_unique<Listener>(address, most_connections, handler);
  TRY(listener->start());
  return listener;
}

}  // namespace plumb::server

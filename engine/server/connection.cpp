#include "server/connection.h"

#include <algorithm>
#include <future>
#include <list>

#include "base/strings.h"
#include "platform/process.h"
#include "server/offer.h"

namespace plumb::server {
namespace {

constexpr double keep_alive_seconds = 10;
constexpr double head_seconds = 10;
constexpr double body_seconds = 60;
constexpr double stall_seconds = 30;  // For a client that takes nothing of its reply.
constexpr double parting_seconds = 2;
constexpr double poll_seconds = 0.2;

class ConnectionThreads final : public httplib::TaskQueue {
 public:
  explicit ConnectionThreads(size_t most) : most_(most) {}

  // Every connection has deadlines, so room comes.
  void enqueue(std::function<void()> serve) override {
    for (forget_ended(); threads_.size() >= most_; forget_ended()) {
      threads_.front().wait_for(std::chrono::milliseconds(10));
    }
    // If the system has no thread to give, the work is deferred, and done by forget_ended().
    threads_.push_back(std::async(std::launch::async | std::launch::deferred, std::move(serve)));
    forget_ended();
  }

  void shutdown() override { threads_.clear(); }

 private:
  void forget_ended() {
    threads_.remove_if([](const std::future<void>& thread) {
      if (thread.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) return false;
      thread.wait();
      return true;
    });
  }

  size_t most_;
  std::list<std::future<void>> threads_;
};

}  // namespace

bool Connection::fill(double deadline) {
  while (unread_.empty() && !closing_ && monotonic_seconds() < deadline) {
    const std::optional<size_t> count = socket_.receive(buffer_, poll_seconds);
    if (!count) break;
    unread_ = std::span(buffer_).first(*count);
  }
  return !unread_.empty();
}

bool Connection::await_request() {
  if (!fill(monotonic_seconds() + keep_alive_seconds)) return false;
  allowed_bytes_ = most_head_bytes;
  deadline_ = monotonic_seconds() + head_seconds;
  body_is_unread_ = true;  // After a head that cannot be read, nothing can.
  return true;
}

void Connection::begin_body() {
  allowed_bytes_ = 2 * most_body_bytes;  // With the framing of chunks.
  deadline_ = monotonic_seconds() + body_seconds;
}

void Connection::let_client_finish() {
  socket_.stop_sending();
  const double deadline = monotonic_seconds() + parting_seconds;
  for (unread_ = {}; fill(deadline);) unread_ = {};
}

ssize_t Connection::read(char* bytes, size_t size) {
  if (allowed_bytes_ == 0 || !fill(deadline_)) return -1;
  const size_t count = std::min<uint64_t>({size, unread_.size(), allowed_bytes_});
  std::copy_n(unread_.begin(), count, bytes);
  unread_ = unread_.subspan(count);
  allowed_bytes_ -= count;
  return static_cast<ssize_t>(count);
}

ssize_t Connection::write(const char* bytes, size_t size) {
  double deadline = monotonic_seconds() + stall_seconds;
  for (std::span rest(bytes, size); !rest.empty() && !broken_;) {
    const std::optional<size_t> count = socket_.send(rest, poll_seconds);
    if (count > 0U) deadline = monotonic_seconds() + stall_seconds;
    broken_ = !count || (*count == 0 && (closing_ || monotonic_seconds() > deadline));
    rest = rest.subspan(count.value_or(0));
  }
  return broken_ ? -1 : static_cast<ssize_t>(size);
}

BoundedServer::BoundedServer(size_t most_connections) {
  new_task_queue = [most_connections] { return new ConnectionThreads(most_connections); };
  set_socket_options(allow_quick_rebind);
  set_tcp_nodelay(true);
  set_keep_alive_timeout(static_cast<time_t>(keep_alive_seconds));
  set_keep_alive_max_count(INT32_MAX);
}

int BoundedServer::bind(const std::string& host, uint16_t port) {
  int bound = port;
  if (port == 0) {
    bound = bind_to_any_port(host);
  } else if (!bind_to_port(host, port)) {
    bound = -1;
  }
  if (bound >= 0) widen_backlog(svr_sock_);
  return bound;
}

void BoundedServer::close() {
  closing_ = true;
  stop();
}

bool BoundedServer::process_and_close_socket(socket_t descriptor) {
  Connection connection(descriptor, closing_);
  of_this_thread = &connection;
  const auto prepare = [&](httplib::Request& request) {
    connection.begin_body();
    const std::string length = request.get_header_value("Content-Length");
    if (!request.has_header("Transfer-Encoding") && (length.empty() || length == "0")) {
      connection.end_body();
    }
    if (lower_case(request.get_header_value("Connection")) == "close") connection.end_after_reply();
    // Bodies are JSON, whatever a client calls them; replies go whole, and as they are.
    request.headers.erase("Content-Type");
    request.headers.erase("Accept-Encoding");
    request.ranges.clear();
  };
  bool was_last = false;
  while (!was_last && connection.can_go_on() && connection.await_request()) {
    if (!process_request(connection, false, was_last, prepare)) break;
  }
  if (connection.has_unread_body()) connection.let_client_finish();
  of_this_thread = nullptr;
  return true;
}

}  // namespace plumb::server

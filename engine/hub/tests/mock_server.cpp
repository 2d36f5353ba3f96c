#include "hub/tests/mock_server.h"

#include <fmt/core.h>
#include <httplib.h>

#include "base/strings.h"

namespace plumb {

using namespace std::chrono_literals;

std::string MockRequest::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

MockReply file_reply(const MockRequest& request, const std::string& content,
                     std::map<std::string, std::string> headers, uint64_t zeros) {
  MockReply reply{.headers = headers, .body = content, .zeros = zeros};
  const std::string condition = request.header("if-range");
  const bool unchanged =
      condition.empty() || condition == headers["ETag"] || condition == headers["Last-Modified"];
  if (request.header("range").empty() || !unchanged) return reply;
  const std::string range = request.header("range");
  const uint64_t size = content.size() + zeros;
  const uint64_t first = std::stoull(range.substr(6));
  if (first >= size) return {416, {{"Content-Range", fmt::format("bytes */{}", size)}}};
  const uint64_t last =
      std::min(size - 1, parse_count(range.substr(range.find('-') + 1)).value_or(size));
  reply.status = 206;
  reply.body = content.substr(std::min<uint64_t>(first, content.size()), last + 1 - first);
  reply.zeros = last + 1 - first - reply.body.size();
  reply.headers["Content-Range"] = fmt::format("bytes {}-{}/{}", first, last, size);
  return reply;
}

struct MockServer::State {
  void serve(const httplib::Request& in, httplib::Response& out) {
    // Otherwise the library would apply the range once more.
    const_cast<httplib::Request&>(in).ranges.clear();
    MockRequest request{in.method, in.path, in.target, {}, in.body};
    for (const auto& [name, value] : in.headers) request.headers[lower_case(name)] = value;

    const std::lock_guard lock(mutex);
    log.push_back(request);
    const MockReply reply = handler(request);
    out.status = reply.status;
    for (const auto& [name, value] : reply.headers) out.set_header(name, value);
    const auto send = [this, reply](httplib::DataSink& sink) {
      const size_t count = std::min(reply.cut_after.value_or(SIZE_MAX), reply.body.size());
      sent += count;
      sink.write(reply.body.data(), count);
      if (!reply.cut_after && !send_zeros(sink, reply.zeros)) return false;
      for (int i = 0; reply.stall && !stopping && i < 3000; ++i) std::this_thread::sleep_for(10ms);
      return !reply.cut_after;
    };
    constexpr const char* type = "application/octet-stream";
    if (reply.without_length) {
      out.set_chunked_content_provider(type, [send](size_t, httplib::DataSink& sink) {
        const bool whole = send(sink);
        if (whole) sink.done();
        return whole;
      });
    } else if (reply.body.size() + reply.zeros != 0) {
      out.set_content_provider(reply.body.size() + reply.zeros, type,
                               [send](size_t, size_t, auto& sink) { return send(sink); });
    }
  }

  bool send_zeros(httplib::DataSink& sink, uint64_t left) {
    const std::string block(64 << 10, '\0');
    while (left != 0) {
      const size_t count = std::min<uint64_t>(left, block.size());
      sent += count;
      if (stopping || !sink.write(block.data(), count)) return false;
      left -= count;
    }
    return true;
  }

  httplib::Server server;
  std::thread thread;
  int port = 0;
  std::atomic<bool> stopping = false;
  std::atomic<uint64_t> sent = 0;
  std::mutex mutex;
  Handler handler;
  std::vector<MockRequest> log;
};

MockServer::MockServer()
    : MockServer(0, [](const MockRequest&) { return MockReply{.status = 404}; }) {}

MockServer::MockServer(int port, Handler handler) : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.handler = std::move(handler);
  state.server.Post(
      ".*", [&state](const httplib::Request& in, httplib::Response& out) { state.serve(in, out); });
  state.server.Get(".*", [&state](const auto& in, auto& out) { state.serve(in, out); });
  state.server.set_tcp_nodelay(true);
  // The library's default, SO_REUSEPORT, would let two tests share a port.
  state.server.set_socket_options([](socket_t) {});
  if (port == 0) state.port = state.server.bind_to_any_port("127.0.0.1");
  if (port != 0 && state.server.bind_to_port("127.0.0.1", port)) state.port = port;
  if (state.port <= 0) throw std::runtime_error("cannot bind a loopback port");
  state.thread = std::thread([&state] { state.server.listen_after_bind(); });
  for (int i = 0; i < 10000 && !state.server.is_running(); ++i) std::this_thread::sleep_for(1ms);
}

MockServer::~MockServer() {
  state_->stopping = true;
  state_->server.stop();
  state_->thread.join();
}

std::string MockServer::url(const std::string& path) const {
  return fmt::format("http://127.0.0.1:{}{}", state_->port, path);
}

void MockServer::answer(Handler handler) {
  const std::lock_guard lock(state_->mutex);
  state_->handler = std::move(handler);
}

std::vector<MockRequest> MockServer::requests(const std::string& part) const {
  const std::lock_guard lock(state_->mutex);
  std::vector<MockRequest> matching = state_->log;
  std::erase_if(matching, [&](const MockRequest& request) {
    return (request.method + " " + request.target).find(part) == std::string::npos;
  });
  return matching;
}

void MockServer::forget_requests() {
  const std::lock_guard lock(state_->mutex);
  state_->log.clear();
}

uint64_t MockServer::sent_bytes() const { return state_->sent; }

DeadPort::DeadPort(Kind kind) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (socket_ < 0 || ::bind(socket_, generic, size) != 0 ||
      ::getsockname(socket_, generic, &size) != 0 ||
      (kind != Kind::refusing && ::listen(socket_, kind == Kind::silent ? 16 : 0) != 0)) {
    throw std::runtime_error("cannot reserve a loopback port");
  }
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  if (kind != Kind::dropping) return;
  // Linux drops what comes for a port whose queue is full.
  queued_ = ::socket(AF_INET, SOCK_STREAM, 0);
  if (queued_ < 0 || ::connect(queued_, generic, size) != 0)
    throw std::runtime_error("cannot fill a port's queue");
}

DeadPort::~DeadPort() {
  if (queued_ >= 0) ::close(queued_);
  ::close(socket_);
}

}  // namespace plumb

#include "server/connection.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <charconv>

#include "base/strings.h"
#include "platform/process.h"
#include "server/request_body.h"

namespace plumb::server {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using Socket = asio::ip::tcp::socket;

// docs/api.md states these.
constexpr double keep_alive_seconds = 10;
constexpr double head_seconds = 10;
constexpr double body_seconds = 60;
constexpr double stall_seconds = 30;  // For a client that stops reading its reply.
constexpr uint32_t most_head_bytes = 64 << 10;
constexpr size_t most_target_bytes = 8 << 10;
constexpr uint64_t most_buffered_bytes[] = {256 << 20, 1 << 30};  // By Connections::Buffer.
constexpr size_t uncounted_body_bytes = 64 << 10;   // So that a usual request always has room.
constexpr uint64_t reserved_body_bytes = 32 << 20;  // Buffer space that large bodies may not use.

constexpr double linger_seconds = 2;
constexpr size_t read_bytes = 32 << 10;

auto with_error_in(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

std::string decoded_path(std::string_view target) {
  std::string path;
  for (target = target.substr(0, target.find('?')); !target.empty();) {
    uint8_t byte = 0;
    const char* digits = target.data() + 1;
    const bool is_escape = target.size() >= 3 && target[0] == '%' &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    path += is_escape ? static_cast<char>(byte) : target[0];
    target.remove_prefix(is_escape ? 3 : 1);
  }
  return path;
}

// Against request smuggling: a proxy could disagree with us on where an ambiguous body ends.
Status check_framing(const HttpRequest& request, bool takes_chunks) {
  const bool has_length = request.headers.contains("content-length");
  if (has_length && !parse_count(request.header("content-length")))
    return http_refusal(400, "Content-Length must be one number, given once");
  if (!request.headers.contains("transfer-encoding")) return {};
  if (!has_length && takes_chunks && lower_case(request.header("transfer-encoding")) == "chunked")
    return {};
  return http_refusal(400,
                      "Transfer-Encoding must be chunked, in HTTP/1.1, and without Content-Length");
}

}  // namespace

struct Connection::Parser : http::request_parser<http::buffer_body> {};

Connection::Connection(Socket socket, Connections& all)
    : all_(all),
      executor_(socket.get_executor()),
      socket_(std::move(socket)),
      wake_writer_(executor_, asio::steady_timer::time_point::max()),
      input_(most_head_bytes),
      last_progress_(monotonic_seconds()) {
  error_code error;
  peer_ = socket_.remote_endpoint(error).address().to_string();
  if (!error) socket_.set_option(asio::ip::tcp::no_delay(true), error);
  if (!error) socket_.non_blocking(true, error);
  if (error) close();
  all_.open.insert(this);
}

Connection::~Connection() {
  stop_handler();
  for (size_t i = 0; i < held_.size(); ++i) all_.buffered_bytes[i] -= held_[i].bytes;
  all_.open.erase(this);
}

asio::awaitable<void> Connection::serve(std::shared_ptr<Connection> self) {
  while (self->keeps_alive_ && !self->client_has_left_) co_await self->take_request();
  co_await self->let_client_finish();
}

asio::awaitable<void> Connection::take_request() {
  keeps_alive_ = false;  // Until a whole request has been read.
  request_ = {.peer = peer_};
  error_code error;
  allow(keep_alive_seconds);
  if (input_.size() == 0) co_await socket_.async_wait(Socket::wait_read, with_error_in(error));
  if (error) co_return;

  Parser parser;
  Status status = co_await read_head(parser);
  if (client_has_left_) co_return;
  std::optional<HttpResponse> response;
  if (status.ok()) response = all_.handler.answer_head(request_);
  if (status.ok() && !response) status = co_await read_body(parser);
  keeps_alive_ = status.ok() && parser.is_done() && parser.keep_alive() && takes_chunks_;
  if (status.ok() && !response) status = start_handler();
  if (!status.ok()) response = all_.handler.refuse(request_, status.finding());
  if (response) {
    queue_response(*response);
    end_answer();
  }
  co_await write_until_answered();
}

asio::awaitable<Status> Connection::read_head(Parser& parser) {
  parser.header_limit(most_head_bytes);
  parser.body_limit(UINT64_MAX);  // read_body() applies our limit, after authentication.
  error_code error;
  allow(head_seconds);
  is_reading_ = true;
  co_await http::async_read_header(socket_, input_, parser, with_error_in(error));
  is_reading_ = false;
  if (error == http::error::end_of_stream || error == asio::error::connection_reset) close();
  if (!read_fault_.ok()) co_return read_fault_;
  if (error) co_return http_refusal(400, "the request is not valid HTTP: " + error.message());

  const auto& head = parser.get();
  request_.method = std::string(head.method_string());
  request_.path = decoded_path(std::string(head.target()));
  for (const auto& field : head) {
    const auto [known, is_new] =
        request_.headers.try_emplace(lower_case(std::string(field.name_string())));
    known->second.append(is_new ? "" : ", ").append(field.value().data(), field.value().size());
  }
  takes_chunks_ = head.version() >= 11;
  if (head.target().size() > most_target_bytes) co_return http_refusal(414, "the URL is too long");
  co_return check_framing(request_, takes_chunks_);
}

asio::awaitable<Status> Connection::read_body(Parser& parser) {
  const uint64_t limit = all_.handler.body_limit();
  if (parser.content_length().value_or(0) > limit) co_return body_too_large(limit);
  if (takes_chunks_ && lower_case(request_.header("expect")) == "100-continue") {
    queue("HTTP/1.1 100 Continue\r\n\r\n");
    co_await write_until_answered();
  }
  allow(body_seconds);
  input_.reserve(read_bytes);
  std::string piece(read_bytes, '\0');
  error_code error;
  while (!parser.is_done() && read_fault_.ok() && (!error || error == http::error::need_buffer)) {
    auto& room = parser.get().body();
    room.data = piece.data();
    room.size = piece.size();
    is_reading_ = true;
    co_await http::async_read_some(socket_, input_, parser, with_error_in(error));
    is_reading_ = false;
    last_progress_ = monotonic_seconds();
    const size_t count = piece.size() - room.size;
    if (body_.size() + count > limit) co_return body_too_large(limit);
    if (!read_fault_.ok()) break;
    body_.append(piece, 0, count);
    if (body_.size() > uncounted_body_bytes) hold(Connections::bodies, body_.size());
  }
  if (!read_fault_.ok() || parser.is_done()) co_return read_fault_;
  co_return http_refusal(400, "the body did not arrive whole: " + error.message());
}

asio::awaitable<void> Connection::write_until_answered() {
  error_code error;
  while (has_handler_ || !output_.empty()) {
    if (output_.empty()) {
      deadline_.reset();
      co_await wake_writer_.async_wait(with_error_in(error));
    }
    const std::string sending = std::exchange(output_, {});
    for (asio::const_buffer rest = asio::buffer(sending); rest.size() != 0 && !is_closed();) {
      allow(stall_seconds);
      const size_t count = co_await socket_.async_write_some(rest, with_error_in(error));
      rest += count;
      if (error) close();
    }
    hold(Connections::replies, output_.size());
  }
}

// Closing on unread bytes would reset the connection, and the client would lose our answer.
asio::awaitable<void> Connection::let_client_finish() {
  error_code error;
  socket_.shutdown(Socket::shutdown_send, error);
  allow(linger_seconds);
  input_.clear();
  while (!error) co_await socket_.async_read_some(input_.prepare(read_bytes), with_error_in(error));
}

Status Connection::start_handler() try {
  handler_thread_ = std::async(std::launch::async, [this] {
    try {
      all_.handler.answer(request_, *this);
    } catch (const std::exception&) {
      on_transport_thread([this] { fail_answer(); });
    }
    on_transport_thread([this] { end_answer(); });
  });
  has_handler_ = true;
  watch_for_leaving();
  return {};
} catch (const std::system_error&) {
  return failure(Code::server_unavailable, "the system has no thread for this request");
}

void Connection::stop_handler() {
  client_has_left_ = true;
  handler_thread_ = {};
}

void Connection::fail_answer() {
  if (has_begun_answer_) {
    close();
  } else {
    queue_response(all_.handler.refuse(
        request_, failure(Code::internal_error, "the server could not make the reply")));
  }
}

void Connection::end_answer() {
  handler_thread_ = {};
  has_handler_ = false;
  has_begun_answer_ = false;
  std::string().swap(body_);
  hold(Connections::bodies, 0);
  if (std::exchange(is_streaming_, false) && takes_chunks_) queue("0\r\n\r\n");
  wake_writer_.cancel();
}

// A disconnect shows only after all earlier bytes, so keep reading while the handler runs.
void Connection::watch_for_leaving() {
  if (!has_handler_ || is_watching_) return;
  if (input_.size() + read_bytes > input_.max_size()) {
    keeps_alive_ = false;
    input_.clear();
  }
  is_watching_ = true;
  socket_.async_wait(Socket::wait_read, [this, weak = weak_from_this()](error_code error) {
    if (weak.expired()) return;
    is_watching_ = false;
    if (!has_handler_) return;
    const size_t room = std::min(read_bytes, input_.max_size() - input_.size());
    input_.commit(socket_.read_some(input_.prepare(room), error));
    if (error && error != asio::error::would_block) {
      client_has_left_ = true;
    } else {
      watch_for_leaving();
    }
  });
}

void Connection::allow(double seconds) {
  last_progress_ = monotonic_seconds();
  deadline_ = last_progress_ + seconds;
}

void Connection::check_deadline(double now) {
  if (!deadline_ || now < *deadline_) return;
  if (is_reading_) {
    stop_reading(http_refusal(408, "the request did not arrive in time"));
  } else {
    close();
  }
}

void Connection::stop_reading(const Finding& reason) {
  if (read_fault_.ok()) read_fault_ = reason;
  deadline_ = 0;  // The read may be between two steps, where cancelling misses it.
  error_code error;
  socket_.cancel(error);
  if (error) close();
}

void Connection::close() {
  client_has_left_ = true;
  std::string().swap(output_);
  error_code ignored;
  // A worker process spawned just after accept() inherits the socket, so close() alone would keep
  // the client waiting.
  socket_.shutdown(Socket::shutdown_send, ignored);
  socket_.close(ignored);
}

// Accounts for buffered bytes. Over the limit, evicts the client with the largest bytes * age.
void Connection::hold(Connections::Buffer buffer, uint64_t bytes) {
  const double now = monotonic_seconds();
  uint64_t& total = all_.buffered_bytes[buffer];
  if (held_[buffer].bytes == 0) held_[buffer].since = now;
  total += bytes - std::exchange(held_[buffer].bytes, bytes);
  const auto burden = [&](const Connection* each) {
    const Held& held = each->held_[buffer];
    if (buffer == Connections::bodies && each->has_handler_) return 0.0;  // It is about to be used.
    return static_cast<double>(held.bytes) * (now - held.since + 1e-3);
  };
  const bool is_large_body = buffer == Connections::bodies && bytes > large_body_bytes;
  const uint64_t limit = most_buffered_bytes[buffer] - (is_large_body ? reserved_body_bytes : 0);
  while (total > limit && held_[buffer].bytes != 0) {
    Connection& worst = **std::ranges::max_element(all_.open, {}, burden);
    total -= std::exchange(worst.held_[buffer].bytes, 0);
    if (buffer == Connections::replies) {
      worst.close();
    } else {
      std::string().swap(worst.body_);
      worst.stop_reading(
          failure(Code::server_unavailable, "the server is receiving too many large requests"));
    }
  }
}

void Connection::queue(std::string_view bytes) {
  if (is_closed()) return;
  output_ += bytes;
  hold(Connections::replies, held_[Connections::replies].bytes + bytes.size());
  wake_writer_.cancel();
}

// HTTP/1.0 has no chunks, and nginx speaks it unless told not to. There a stream ends by closing.
void Connection::queue_head(int status, const HttpHeaders& headers, std::optional<size_t> length) {
  const auto reason = http::obsolete_reason(http::int_to_status(status));
  std::string head = fmt::format("HTTP/1.1 {} {}\r\n", status, std::string(reason));
  for (const auto& [name, value] : headers) head += fmt::format("{}: {}\r\n", name, value);
  if (length) head += fmt::format("Content-Length: {}\r\n", *length);
  if (!length && takes_chunks_) head += "Transfer-Encoding: chunked\r\n";
  head += keeps_alive_ ? fmt::format("Keep-Alive: timeout={}\r\n\r\n", keep_alive_seconds)
                       : "Connection: close\r\n\r\n";
  has_begun_answer_ = true;
  queue(head);
}

void Connection::queue_response(const HttpResponse& response) {
  queue_head(response.status, response.headers, response.body.size());
  if (request_.method != "HEAD") queue(response.body);
}

void Connection::on_transport_thread(std::function<void()> work) {
  asio::post(executor_, [this, weak = weak_from_this(), work = std::move(work)] {
    try {
      if (!weak.expired()) work();
    } catch (const std::bad_alloc&) {
      close();
    }
  });
}

void Connection::drop_body() {
  std::string().swap(body_);
  on_transport_thread([this] { hold(Connections::bodies, 0); });
}

void Connection::respond(HttpResponse response) {
  on_transport_thread([this, response = std::move(response)] { queue_response(response); });
}

void Connection::begin_stream(HttpHeaders headers) {
  on_transport_thread([this, headers = std::move(headers)] {
    is_streaming_ = true;
    queue_head(200, headers, std::nullopt);
  });
}

void Connection::stream(std::string bytes) {
  if (bytes.empty()) return;  // An empty chunk would end the stream.
  on_transport_thread([this, bytes = std::move(bytes)] {
    queue(takes_chunks_ ? fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes) : bytes);
  });
}

}  // namespace plumb::server

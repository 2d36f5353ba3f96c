#pragma once

#include <array>
#include <atomic>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <future>
#include <set>

#include "server/http.h"

namespace plumb::server {

namespace asio = boost::asio;

class Connection;

// What all connections share.
struct Connections {
  enum Buffer : uint8_t { bodies, replies };

  HttpHandler& handler;
  std::set<Connection*> open = {};
  std::array<uint64_t, 2> buffered_bytes = {};  // By Buffer.
};

// One client's connection. Waiting for the client takes no thread. Only the methods of HttpExchange
// may be called from outside the transport's thread.
class Connection final : public HttpExchange, public std::enable_shared_from_this<Connection> {
 public:
  Connection(asio::ip::tcp::socket socket, Connections& all);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override;

  static asio::awaitable<void> serve(std::shared_ptr<Connection> self);

  void check_deadline(double now);
  void close();
  void stop_handler();  // And waits for it.

  bool is_closed() const { return !socket_.is_open(); }
  bool has_handler() const { return has_handler_; }
  bool is_answering() const { return has_handler_ || held_[Connections::replies].bytes != 0; }
  double last_progress() const { return last_progress_; }

  std::string_view body() const override { return body_; }
  void drop_body() override;
  bool client_has_left() const override { return client_has_left_; }
  void respond(HttpResponse response) override;
  void begin_stream(HttpHeaders headers) override;
  void stream(std::string bytes) override;

 private:
  struct Parser;
  struct Held {
    uint64_t bytes = 0;
    double since = 0;
  };

  asio::awaitable<void> take_request();
  asio::awaitable<Status> read_head(Parser& parser);
  asio::awaitable<Status> read_body(Parser& parser);
  asio::awaitable<void> write_until_answered();
  asio::awaitable<void> let_client_finish();

  Status start_handler();
  void fail_answer();
  void end_answer();
  void watch_for_leaving();
  void allow(double seconds);
  void stop_reading(const Finding& reason);
  void hold(Connections::Buffer buffer, uint64_t bytes);

  void queue(std::string_view bytes);
  void queue_head(int status, const HttpHeaders& headers, std::optional<size_t> length);
  void queue_response(const HttpResponse& response);
  void on_transport_thread(std::function<void()> work);

  Connections& all_;
  const asio::any_io_executor executor_;
  asio::ip::tcp::socket socket_;
  asio::steady_timer wake_writer_;  // Never expires: cancelling it wakes the writer.
  boost::beast::flat_buffer input_;
  std::string peer_;

  HttpRequest request_;
  std::string body_;
  std::string output_;
  bool keeps_alive_ = true;
  bool takes_chunks_ = true;
  bool has_begun_answer_ = false;
  bool is_streaming_ = false;
  bool is_reading_ = false;
  bool is_watching_ = false;
  bool has_handler_ = false;
  Status read_fault_;
  double last_progress_ = 0;
  std::optional<double> deadline_;
  std::array<Held, 2> held_;  // By Buffer.

  std::atomic<bool> client_has_left_ = false;
  std::future<void> handler_thread_;
};

}  // namespace plumb::server

#pragma once

#include <httplib.h>

#include <array>
#include <atomic>

#include "platform/socket.h"

// cpp-httplib bounds neither the head of a request, nor the time that it may take to arrive, nor
// the connections that wait for a thread. These classes take those parts of it over.
namespace plumb::server {

// One client's connection, as the library reads and writes it.
class Connection final : public httplib::Stream {
 public:
  Connection(int descriptor, const std::atomic<bool>& closing)
      : socket_(descriptor), closing_(closing) {}

  bool await_request();  // False if none comes soon.
  void begin_body();     // Until end_body(), the connection cannot take another request.
  void end_body() { body_is_unread_ = false; }
  void end_after_reply() { is_ending_ = true; }
  bool has_unread_body() const { return body_is_unread_; }
  bool can_go_on() const { return !body_is_unread_ && !is_ending_ && !broken_; }
  bool client_has_left() const { return broken_ || socket_.peer_has_left(); }

  // Closing on unread bytes would reset the connection, and the client would lose our answer.
  void let_client_finish();

  bool is_readable() const override { return !broken_; }
  bool is_writable() const override { return !broken_; }
  ssize_t read(char* bytes, size_t size) override;
  ssize_t write(const char* bytes, size_t size) override;
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_.descriptor(); }

 private:
  bool fill(double deadline);

  AcceptedSocket socket_;
  const std::atomic<bool>& closing_;
  std::array<char, 16 << 10> buffer_{};
  std::span<const char> unread_;
  uint64_t allowed_bytes_ = 0;
  double deadline_ = 0;
  bool body_is_unread_ = false;
  bool is_ending_ = false;
  bool broken_ = false;
};

// A thread for each connection, up to a limit; further ones wait in the system's backlog.
class BoundedServer final : public httplib::Server {
 public:
  explicit BoundedServer(size_t most_connections);

  int bind(const std::string& host, uint16_t port);  // Gives the port, or -1.
  void close();                                      // Makes listen_after_bind() return.

  static Connection& current() { return *of_this_thread; }  // For handlers.

 private:
  bool process_and_close_socket(socket_t descriptor) override;

  static inline thread_local Connection* of_this_thread = nullptr;
  std::atomic<bool> closing_ = false;
};

}  // namespace plumb::server

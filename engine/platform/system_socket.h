#pragma once

#ifdef _WIN32
#include "platform/windows/win32.h"

// After windows.h, which must be the lean one.
#include <ws2tcpip.h>
#else
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#endif

#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "base/result.h"

// Where Berkeley's sockets and Winsock differ. For use inside platform/ only.
namespace plumb {

void start_sockets();  // Before any other use of them.

// A TCP socket that never blocks, and that children do not inherit.
class TcpSocket {
 public:
  using Native = decltype(pollfd::fd);

  static TcpSocket open();
  TcpSocket accept() const;

  TcpSocket() = default;
  TcpSocket(TcpSocket&& other) noexcept : native_(std::exchange(other.native_, none)) {}
  TcpSocket& operator=(TcpSocket&&) = delete;
  ~TcpSocket();

  bool valid() const { return native_ != none; }
  Native get() const { return native_; }

  // How many bytes have moved, which may be none; nothing once the connection has ended.
  std::optional<size_t> receive(std::span<char> room) const;
  std::optional<size_t> send(std::string_view bytes) const;
  void stop_sending() const;

 private:
  static constexpr auto none = static_cast<Native>(-1);
  explicit TcpSocket(Native native) : native_(native) {}

  Native native_ = none;
};

void shorten_timer_slack();  // For the calling thread, and those that it starts.

// Returns whether any is ready. It may return early.
bool wait_for_sockets(std::span<pollfd> waits, double seconds);

std::string last_socket_error();

// These two are the same on every system.
Result<std::pair<TcpSocket, uint16_t>> bind_on_loopback();
TcpSocket connect_on_loopback(uint16_t port);  // Invalid if nothing listens there.

}  // namespace plumb

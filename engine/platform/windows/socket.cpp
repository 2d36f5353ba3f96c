#include "platform/socket.h"

#include "platform/system_socket.h"

namespace plumb {
namespace {

SOCKET without_blocking(SOCKET socket) {
  u_long yes = 1;
  if (socket != INVALID_SOCKET) ::ioctlsocket(socket, FIONBIO, &yes);
  return socket;
}

}  // namespace

// A child inherits only the handles that are listed for it.
void keep_from_children(uintptr_t /*socket*/) {}

// Windows rebinds at once by itself. Its SO_REUSEADDR would let another server take the port.
void allow_quick_rebind(uintptr_t /*socket*/) {}

bool would_share_port(uint16_t port, bool on_all_addresses) {
  const TcpSocket trial = TcpSocket::open();
  sockaddr_in other{.sin_family = AF_INET, .sin_port = htons(port)};
  other.sin_addr.s_addr = htonl(on_all_addresses ? INADDR_LOOPBACK : INADDR_ANY);
  return ::bind(trial.get(), reinterpret_cast<const sockaddr*>(&other), sizeof(other)) != 0;
}

void start_sockets() {
  static WSADATA facts;
  [[maybe_unused]] static const int started = ::WSAStartup(MAKEWORD(2, 2), &facts);
}

TcpSocket TcpSocket::open() {
  start_sockets();
  return TcpSocket(without_blocking(::socket(AF_INET, SOCK_STREAM, 0)));
}

TcpSocket TcpSocket::accept() const {
  return TcpSocket(without_blocking(::accept(native_, nullptr, nullptr)));
}

TcpSocket::~TcpSocket() {
  if (valid()) ::closesocket(native_);
}

std::optional<size_t> TcpSocket::receive(std::span<char> room) const {
  const int count = ::recv(native_, room.data(), win32::transfer_size(room.size()), 0);
  if (count == 0 || (count < 0 && ::WSAGetLastError() != WSAEWOULDBLOCK)) return std::nullopt;
  return std::max(count, 0);
}

std::optional<size_t> TcpSocket::send(std::string_view bytes) const {
  const int count = ::send(native_, bytes.data(), win32::transfer_size(bytes.size()), 0);
  if (count < 0 && ::WSAGetLastError() != WSAEWOULDBLOCK) return std::nullopt;
  return std::max(count, 0);
}

void TcpSocket::stop_sending() const { ::shutdown(native_, SD_SEND); }

void shorten_timer_slack() {}  // That is for a FineTimer.

// A wait may end a millisecond late, so the caller has to poll through the last one.
bool wait_for_sockets(std::span<pollfd> waits, double seconds) {
  const int milliseconds = std::max(static_cast<int>(1000 * seconds) - 1, 0);
  return ::WSAPoll(waits.data(), static_cast<ULONG>(waits.size()), milliseconds) > 0;
}

std::string last_socket_error() { return win32::error_text(::WSAGetLastError()); }

}  // namespace plumb

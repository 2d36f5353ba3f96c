#include "platform/socket.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "platform/system_socket.h"

namespace plumb {

void keep_from_children(uintptr_t socket) {
  ::fcntl(static_cast<int>(socket), F_SETFD, FD_CLOEXEC);
}

void allow_quick_rebind(uintptr_t socket) {
  const int yes = 1;
  ::setsockopt(static_cast<int>(socket), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
}

bool would_share_port(uint16_t /*port*/, bool /*on_all_addresses*/) { return false; }

void start_sockets() {}

TcpSocket TcpSocket::open() {
  return TcpSocket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

TcpSocket TcpSocket::accept() const {
  return TcpSocket(::accept4(native_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

TcpSocket::~TcpSocket() {
  if (valid()) ::close(native_);
}

std::optional<size_t> TcpSocket::receive(std::span<char> room) const {
  const ssize_t count = ::recv(native_, room.data(), room.size(), 0);
  if (count == 0 || (count < 0 && errno != EAGAIN)) return std::nullopt;
  return std::max<ssize_t>(count, 0);
}

std::optional<size_t> TcpSocket::send(std::string_view bytes) const {
  const ssize_t count = ::send(native_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN) return std::nullopt;
  return std::max<ssize_t>(count, 0);
}

void TcpSocket::stop_sending() const { ::shutdown(native_, SHUT_WR); }

// The usual 50 µs are half of a wired link's delay.
void shorten_timer_slack() { ::prctl(PR_SET_TIMERSLACK, 1); }

bool wait_for_sockets(std::span<pollfd> waits, double seconds) {
  const timespec timeout{0, static_cast<long>(1e9 * std::min(seconds, 0.5))};
  return ::ppoll(waits.data(), waits.size(), &timeout, nullptr) > 0;
}

std::string last_socket_error() { return std::generic_category().message(errno); }

}  // namespace plumb

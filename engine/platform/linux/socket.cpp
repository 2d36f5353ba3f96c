#include "platform/socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace plumb {
namespace {

bool socket_ready(int descriptor, short events, double seconds) {
  pollfd wait{.fd = descriptor, .events = events};
  return ::poll(&wait, 1, static_cast<int>(1000 * seconds)) > 0;
}

std::optional<size_t> bytes_moved(ssize_t result) {
  if (result > 0) return static_cast<size_t>(result);
  if (result < 0 && (errno == EINTR || errno == EAGAIN)) return 0;
  return std::nullopt;
}

}  // namespace

AcceptedSocket::AcceptedSocket(int descriptor) : descriptor_(descriptor) {
  ::fcntl(descriptor_, F_SETFD, FD_CLOEXEC);
}

// A worker that was started just after accept() has a copy, which would keep the client waiting.
AcceptedSocket::~AcceptedSocket() {
  stop_sending();
  ::close(descriptor_);
}

std::optional<size_t> AcceptedSocket::receive(std::span<char> bytes, double seconds) const {
  if (!socket_ready(descriptor_, POLLIN, seconds)) return 0;
  return bytes_moved(::recv(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT));
}

std::optional<size_t> AcceptedSocket::send(std::span<const char> bytes, double seconds) const {
  if (!socket_ready(descriptor_, POLLOUT, seconds)) return 0;
  return bytes_moved(::send(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
}

bool AcceptedSocket::peer_has_left() const { return socket_ready(descriptor_, POLLRDHUP, 0); }

void AcceptedSocket::stop_sending() const { ::shutdown(descriptor_, SHUT_WR); }

void allow_quick_rebind(int descriptor) {
  const int yes = 1;
  ::setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
}

void widen_backlog(int descriptor) { ::listen(descriptor, SOMAXCONN); }

}  // namespace plumb

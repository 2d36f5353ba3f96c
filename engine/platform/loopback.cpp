#include "platform/loopback.h"

#include "platform/process.h"
#include "platform/system_socket.h"

namespace plumb {
namespace {

sockaddr_in on_loopback(uint16_t port) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

}  // namespace

Result<std::pair<TcpSocket, uint16_t>> bind_on_loopback() {
  TcpSocket socket = TcpSocket::open();
  sockaddr_in address = on_loopback(0);
  auto* general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (::bind(socket.get(), general, size) != 0 ||
      ::getsockname(socket.get(), general, &size) != 0) {
    return failure(Code::cannot_listen, "there is no free port on loopback",
                   {{"reason", last_socket_error()}});
  }
  return std::pair<TcpSocket, uint16_t>(std::move(socket), ntohs(address.sin_port));
}

TcpSocket connect_on_loopback(uint16_t port) {
  TcpSocket socket = TcpSocket::open();
  const sockaddr_in address = on_loopback(port);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0)
    return socket;
  // It does not block, so the outcome may come as an event.
  pollfd wait{.fd = socket.get(), .events = POLLOUT};
  const double deadline = monotonic_seconds() + 2;
  while (!wait_for_sockets({&wait, 1}, 0.05) && monotonic_seconds() < deadline) {
  }
  if (wait.revents != POLLOUT) return {};
  return socket;
}

Result<uint16_t> free_loopback_port() { return TRY(bind_on_loopback()).second; }

bool listens_on_loopback(uint16_t port) { return connect_on_loopback(port).valid(); }

}  // namespace plumb

#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace plumb {

// A connection that an HTTP library has accepted. No call waits longer than it is told to.
class AcceptedSocket {
 public:
  explicit AcceptedSocket(int descriptor);
  AcceptedSocket(const AcceptedSocket&) = delete;
  AcceptedSocket& operator=(const AcceptedSocket&) = delete;
  ~AcceptedSocket();

  // The bytes moved: 0 if the time ran out, and nothing once the connection has ended.
  std::optional<size_t> receive(std::span<char> bytes, double seconds) const;
  std::optional<size_t> send(std::span<const char> bytes, double seconds) const;

  bool peer_has_left() const;
  void stop_sending() const;
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

// Before binding: a restarted server gets its port at once, but two cannot share one.
void allow_quick_rebind(int descriptor);

// After listening: as many connections may wait as the system allows.
void widen_backlog(int descriptor);

}  // namespace plumb

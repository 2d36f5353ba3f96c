#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/result.h"
#include "base/sizes.h"

namespace plumb {

using Connection = std::string;  // Opaque, and never empty.

// Why a connection has ended, or cannot be made, in words for the user.
struct Closure {
  std::string reason;
  std::string advice = {};
};

struct Arrival {
  Connection from;
  std::string frame;
  std::optional<std::string> closure;  // In place of a frame: why the connection has ended.
  std::string advice = {};             // What to do about that, if it is not the usual.
};

// A transport's own all-gather.
class Collective {
 public:
  virtual ~Collective() = default;
  virtual void start(std::span<const std::byte> bytes, std::span<const Range> parts) = 0;
  virtual bool try_finish(std::span<std::byte> bytes) = 0;
};

// Carries frames between processes, in order. It knows nothing of what they mean or of who is
// alive: that is the Mesh. For one thread at a time.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual std::string_view name() const = 0;

  // These do not wait. What goes wrong later arrives as a closure.
  virtual Result<Connection> dial(const std::string& address) = 0;
  virtual void send(const Connection& to, std::string frame) = 0;
  virtual void close(const Connection& connection, bool lost) = 0;

  // Makes a connection part of the job until it is closed. Any other connection may be dropped at
  // any time; this one only when more than `most_unsent` bytes wait for its peer to read them.
  virtual void keep(const Connection& /*connection*/, uint64_t /*most_unsent*/) {}

  // Waits at most `seconds`, and may return sooner with nothing.
  virtual std::optional<Arrival> receive(double seconds) = 0;

  // For a connection from which nothing comes, if the transport knows why.
  virtual std::optional<Closure> explain_silence(const Connection& /*connection*/) const {
    return std::nullopt;
  }

  // The longest that it should go without a receive(), in seconds.
  virtual double max_poll_interval() const { return 0.1; }

  // True once no root can come any more.
  virtual bool finished() const { return false; }

  // Null if it has none. `members` are in order, and this process is the empty one.
  virtual std::unique_ptr<Collective> collective(std::span<const Connection> /*members*/) {
    return nullptr;
  }
};

}  // namespace plumb

#pragma once

#include <functional>
#include <memory>

#include "base/result.h"

namespace plumb {

// Passes TCP connections from one loopback port on to another, and holds their bytes for a while.
// It emulates a link for other programs.
class DelayLine {
 public:
  enum class Direction : uint8_t { to_server, to_client };
  // When bytes that have just been sent arrive, by monotonic_seconds(). They never overtake earlier
  // ones. It is called on the line's own thread.
  using ArrivalTime = std::function<double(Direction direction, size_t bytes)>;

  virtual ~DelayLine() = default;
  virtual uint16_t port() const = 0;
};

Result<std::unique_ptr<DelayLine>> open_delay_line(uint16_t server_port,
                                                   DelayLine::ArrivalTime arrival_time);

}  // namespace plumb

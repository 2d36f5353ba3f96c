#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace plumb {

// A network to imitate: every node has a full-duplex port of this speed on one switch.
struct LinkModel {
  double delay_seconds = 0;    // One way.
  double bits_per_second = 0;  // 0 is no limit.
  double jitter_seconds = 0;   // The delay varies evenly by up to this, either way.

  // "1ms,1gbit", "3ms,100mbit,jitter=2ms", either part alone, or a name such as "wifi".
  static std::optional<LinkModel> parse(std::string_view text);
  std::string text() const;

  bool is_sound() const;
  bool operator==(const LinkModel&) const = default;

  // With jitter, for a random fraction from 0 to 1.
  double delay_for(double fraction) const {
    return delay_seconds + jitter_seconds * (2 * fraction - 1);
  }
  // How long a message occupies a port, with the headers of TCP, IP and Ethernet.
  double seconds_on_wire(double bytes) const;
};

void fields(auto& io, LinkModel& m) { io(m.delay_seconds, m.bits_per_second, m.jitter_seconds); }

}  // namespace plumb

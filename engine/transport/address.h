#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace plumb {

constexpr uint16_t default_worker_port = 9998;

struct Address {
  std::string host;  // A name, or an IPv4 or IPv6 address.
  uint16_t port = default_worker_port;

  // "host", "host:port", "[::1]:port".
  static std::optional<Address> parse(std::string_view text);

  std::string text() const;
  bool is_ipv6() const { return host.find(':') != std::string::npos; }
  bool is_loopback() const;
};

bool is_host_name(std::string_view text);

}  // namespace plumb

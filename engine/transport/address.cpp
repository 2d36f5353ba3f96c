#include "transport/address.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"

namespace plumb {

bool is_host_name(std::string_view text) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz0123456789.-_:%";
  return !text.empty() && text.size() <= 255 &&
         lower_case(text).find_first_not_of(allowed) == std::string::npos;
}

std::optional<Address> Address::parse(std::string_view text) {
  const bool bracketed = text.starts_with('[');
  const size_t end = std::min(text.find(bracketed ? ']' : ':'), text.size());
  if (bracketed && end == text.size()) return std::nullopt;
  Address address{std::string(bracketed ? text.substr(1, end - 1) : text.substr(0, end))};
  const std::string_view rest = text.substr(bracketed ? end + 1 : end);
  if (!is_host_name(address.host)) return std::nullopt;
  if (rest.empty()) return address;
  const uint64_t port = rest[0] == ':' ? parse_count(rest.substr(1)).value_or(0) : 0;
  if (port == 0 || port > UINT16_MAX) return std::nullopt;
  address.port = static_cast<uint16_t>(port);
  return address;
}

std::string Address::text() const {
  return is_ipv6() ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

bool Address::is_loopback() const {
  const bool numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return lower_case(host) == "localhost" || host == "::1" || (numeric && host.starts_with("127."));
}

}  // namespace plumb

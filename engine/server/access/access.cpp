#include "server/access/access.h"

#include <fmt/core.h>

#include "base/strings.h"

namespace plumb::server {
namespace {

// Constant-time comparison, against timing attacks.
bool is_same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i) difference |= given[i] ^ secret[i % secret.size()];
  return difference == 0;
}

}  // namespace

Result<std::vector<std::string>> parse_api_keys(std::string_view list, std::string_view origin) {
  std::vector<std::string> keys;
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = list.find(',', start);
    const std::string& key = keys.emplace_back(trimmed(list.substr(start, end - start)));
    if (key.empty()) {
      return failure(Code::bad_usage, fmt::format("{} has an empty key", origin), {},
                     fmt::format("give a key, or leave {} out to serve without one", origin));
    }
  }
  return keys;
}

Result<std::string> identify_client(const HttpRequest& request, std::span<const std::string> keys) {
  if (keys.empty()) return request.peer;
  constexpr std::string_view scheme = "bearer ";
  const std::string_view header = request.header("authorization");
  const std::string_view given =
      lower_case(header).starts_with(scheme) ? trimmed(header.substr(scheme.size())) : "";
  for (size_t i = 0; i < keys.size(); ++i) {
    if (is_same_secret(given, keys[i])) return fmt::format("{} with key {}", request.peer, i);
  }
  return failure(Code::bad_api_key,
                 header.empty() ? "the request has no API key" : "the API key is wrong");
}

}  // namespace plumb::server

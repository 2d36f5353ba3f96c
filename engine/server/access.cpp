#include "server/access.h"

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

// Browsers send an Origin with every POST: the page's, or "null". Other schemes are those of
// extensions and desktop programs, which the user installed.
bool is_remote_page(std::string_view origin_header) {
  const std::string origin = lower_case(origin_header);
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return origin == "null";
  const std::optional<Address> origin_address =
      Address::parse(origin.substr(origin.find("//") + 2));
  return !origin_address ||
         !(origin_address->is_loopback() || origin_address->host.ends_with(".localhost"));
}

// Against CSRF: any web page can send a request, even to a server that listens on loopback.
Status check_origin(const HttpRequest& request) {
  const std::string_view origin = request.header("origin");
  if (!is_remote_page(origin)) return {};
  return failure(Code::bad_request, "a web page may not use a server that has no API key",
                 {{"http_status", 403}, {"origin", shortened(origin, 80)}},
                 "if the page is yours, set --api-key and use a proxy at the page's own origin");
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
  if (keys.empty()) {
    TRY(check_origin(request));
    return request.peer;
  }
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

#include "server/access/cors.h"

#include <algorithm>

#include "base/strings.h"

namespace plumb::server {
namespace {

// Nothing unless `origin` is scheme://host[:port] in lower case. Such text is safe in a header.
std::optional<std::string> host_of_origin(std::string_view origin) {
  const size_t end = origin.find("://");
  if (end == 0 || end == origin.npos ||
      origin.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") != end) {
    return std::nullopt;
  }
  const std::optional<Address> address = Address::parse(origin.substr(end + 3));
  return address ? std::optional(address->host) : std::nullopt;
}

bool is_web_origin(std::string_view origin) {
  return origin.starts_with("http://") || origin.starts_with("https://");
}

bool is_loopback_name(const std::string& host) {
  return Address{host}.is_loopback() || host.ends_with(".localhost");
}

// An address, a name without a dot, or one in a domain that nobody can register.
bool is_private_name(const std::string& host) {
  return host.find_first_not_of("0123456789.") == host.npos || host.find(':') != host.npos ||
         host.find('.') == host.npos || host.ends_with(".localhost") || host.ends_with(".internal");
}

Finding refused_page(std::string message, std::string_view origin) {
  return failure(Code::bad_request, std::move(message),
                 {{"http_status", 403}, {"origin", shortened(origin, 80)}},
                 "if the page is yours, name its origin with --cors-origin");
}

}  // namespace

Result<CorsPolicy> CorsPolicy::parse(const std::vector<std::string>& origins) {
  CorsPolicy policy;
  for (const std::string& given : origins) {
    if (given == "*") {
      policy.allows_all_ = true;
      continue;
    }
    std::string origin = lower_case(given);
    if (origin.ends_with('/')) origin.pop_back();
    // Browsers leave out a scheme's usual port.
    if ((origin.starts_with("http://") && origin.ends_with(":80")) ||
        (origin.starts_with("https://") && origin.ends_with(":443"))) {
      origin.erase(origin.rfind(':'));
    }
    const std::optional<std::string> host = host_of_origin(origin);
    if (!host) {
      return failure(Code::bad_usage, "--cors-origin takes a scheme, a host and any port, or *",
                     {{"origin", shortened(given, 80)}},
                     origin == "null" ? "any page can have that origin; serve yours from localhost"
                                      : "write it as https://chat.example.com, once for each");
    }
    policy.origins_.push_back(std::move(origin));
    policy.hosts_.push_back(*host);
  }
  return policy;
}

bool CorsPolicy::allows(const std::string& origin) const {
  if (allows_all_ || std::ranges::count(origins_, origin) != 0) return true;
  const std::optional<std::string> host = host_of_origin(origin);
  return host && is_web_origin(origin) && is_loopback_name(*host);
}

// Browsers send an Origin with every POST: the page's, or "null". Other schemes are those of
// extensions and desktop programs, which the user installed.
Status CorsPolicy::check_origin(const HttpRequest& request) const {
  const std::string origin = lower_case(request.header("origin"));
  if ((!is_web_origin(origin) && origin != "null") || allows(origin)) return {};
  return refused_page("this web page may not use a server that has no API key",
                      request.header("origin"));
}

Status CorsPolicy::check_host(const HttpRequest& request) const {
  const std::string_view given = request.header("host");
  const std::optional<Address> address = Address::parse(lower_case(given));
  if (allows_all_ || given.empty()) return {};
  if (address && (is_private_name(address->host) || std::ranges::count(hosts_, address->host) != 0))
    return {};
  return failure(Code::bad_request,
                 "a server that has no API key does not give this under a public name",
                 {{"http_status", 403}, {"host", shortened(given, 80)}},
                 "ask by the server's address, or set --api-key");
}

Result<HttpHeaders> CorsPolicy::preflight(const HttpRequest& request) const {
  if (!allows(lower_case(request.header("origin"))))
    return refused_page("this web page may not use the server", request.header("origin"));
  // The wildcard is for the headers that client libraries add. It does not cover Authorization.
  HttpHeaders headers = {{"Access-Control-Allow-Methods", "GET, HEAD, POST"},
                         {"Access-Control-Allow-Headers", "Authorization, Content-Type, *"},
                         {"Access-Control-Max-Age", "600"}};
  if (request.header("access-control-request-private-network") == "true")
    headers["Access-Control-Allow-Private-Network"] = "true";
  return headers;
}

void CorsPolicy::add_headers(const HttpRequest& request, HttpHeaders& headers) const {
  headers["Vary"] = "Origin";
  const std::string origin = lower_case(request.header("origin"));
  if (origin.empty() || !allows(origin)) return;
  headers["Access-Control-Allow-Origin"] = allows_all_ ? "*" : origin;
  headers["Access-Control-Expose-Headers"] = "Retry-After";
}

bool is_preflight(const HttpRequest& request) {
  return request.method == "OPTIONS" && request.headers.contains("origin") &&
         request.headers.contains("access-control-request-method");
}

}  // namespace plumb::server

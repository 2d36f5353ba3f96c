#pragma once

#include <vector>

#include "server/http.h"

namespace plumb::server {

// Which web pages may use the server and read its answers: those on loopback, and the named ones.
class CorsPolicy {
 public:
  // Each is an origin, such as https://chat.example.com, or "*" for all.
  static Result<CorsPolicy> parse(const std::vector<std::string>& origins);

  bool allows_all() const { return allows_all_; }

  // Against CSRF: any web page can send a request, even to a server that listens on loopback.
  Status check_origin(const HttpRequest& request) const;

  // Against DNS rebinding, by which a page's own name comes to mean this server. Its GET requests
  // then have no Origin, but still that name as their Host.
  Status check_host(const HttpRequest& request) const;

  // The headers of the answer to an OPTIONS request that asks for permission.
  Result<HttpHeaders> preflight(const HttpRequest& request) const;

  void add_headers(const HttpRequest& request, HttpHeaders& headers) const;  // For any answer.

 private:
  bool allows(const std::string& origin) const;

  std::vector<std::string> origins_;  // As browsers write them.
  std::vector<std::string> hosts_;
  bool allows_all_ = false;
};

bool is_preflight(const HttpRequest& request);

}  // namespace plumb::server

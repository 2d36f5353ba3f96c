#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "hub/pull_options.h"
#include "hub/url.h"

namespace plumb {

struct HttpSettings {
  Timeouts timeouts;
  std::string ca_file;    // Empty for the system's certificates.
  std::string ca_folder;  // Likewise.
  std::string token;      // Sent to `token_origin` and nowhere else.
  std::string token_origin;
  ByteCounter traffic;  // May be null.
  bool ignores_proxy = false;
  // If not null, a request that gets 401 with the token is retried without it. If that works, the
  // flag is set, and no client that shares it sends the token again.
  std::shared_ptr<std::atomic<bool>> token_refused;
};

struct HttpReply {
  using Headers = std::map<std::string, std::string, std::less<>>;  // By lower-case name.

  Status transfer;         // Whether the exchange ran to its end, whatever its status code.
  bool transient = false;  // The transfer failed in a way that is worth retrying.
  int code = 0;            // 0 if no reply came.
  std::string url;         // As asked for, and fit for a finding.
  bool elsewhere = false;  // A redirect led to another origin.
  Headers headers;
  Headers redirect_headers;  // Of the redirects that were followed; the earliest wins.
  std::string body;          // Only without `on_body`; of a failure, only the start.
  uint64_t retry_after = 0;  // Seconds, from Retry-After or RateLimit.

  bool succeeded() const { return transfer.ok() && code / 100 == 2; }

  // Empty if absent. The second looks at the redirects first.
  std::string_view header(std::string_view name) const;
  std::string_view earliest_header(std::string_view name) const;
};

struct HttpRequest {
  enum class Method : uint8_t { get, head, get_without_body, post };

  Url url;
  Method method = Method::get;
  std::vector<std::string> headers;  // "Name: value"
  bool hurried = false;              // There is a cached copy to fall back on, so wait little.

  // Unless this is set and says no, redirects are followed.
  std::function<bool(const HttpReply& redirect, const Url& target)> follow;

  // For a success only. A failure from either ends the transfer and becomes its outcome.
  std::function<Status(const HttpReply&)> on_headers;
  std::function<Status(std::string_view bytes)> on_body;

  std::string posted;
};

// HTTP and HTTPS with a deadline on every wait, prompt interrupts, and connections that are kept
// between requests. It knows nothing of hubs, caches or retries. For one thread at a time.
class HttpClient {
 public:
  explicit HttpClient(HttpSettings settings);
  ~HttpClient();

  const Timeouts& timeouts() const { return settings_.timeouts; }
  HttpReply send(const HttpRequest& request);

 private:
  class Exchange;
  struct Connections;

  void send_once(const HttpRequest& request, const Url& url, HttpReply& reply);

  HttpSettings settings_;
  std::unique_ptr<Connections> connections_;  // Made on first use.
};

// Why a reply is no success.
Finding reply_failure(const HttpReply& reply);

}  // namespace plumb

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/result.h"
#include "transport/address.h"

// The interface between the routes and the HTTP transport.
namespace plumb::server {

using HttpHeaders = std::map<std::string, std::string, std::less<>>;

struct HttpRequest {
  std::string method;
  std::string path;     // Decoded, and without the query.
  HttpHeaders headers;  // Names are in lower case. Values are as sent, and repeats joined by ", ".
  std::string peer;     // The client's address, without the port.

  std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

struct HttpResponse {
  int status = 200;
  HttpHeaders headers;
  std::string body;
};

inline Finding http_refusal(int status, std::string message) {
  return failure(Code::bad_request, std::move(message), {{"http_status", status}});
}

// A request whose body has arrived. No call waits for the client.
class HttpExchange {
 public:
  virtual ~HttpExchange() = default;

  virtual std::string_view body() const = 0;
  virtual void drop_body() = 0;              // To make room for other bodies.
  virtual bool client_has_left() const = 0;  // Thread-safe.

  // Call respond() or begin_stream(), once. A stream ends when HttpHandler::answer() returns.
  virtual void respond(HttpResponse response) = 0;
  virtual void begin_stream(HttpHeaders headers) = 0;

  virtual void stream(std::string bytes) = 0;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // These two run on the thread that serves every connection, and must not wait. If the first gives
  // no response, the body is read, and answer() is called.
  virtual std::optional<HttpResponse> answer_head(const HttpRequest& request) = 0;
  virtual HttpResponse refuse(const HttpRequest& request, const Finding& finding) = 0;

  virtual uint64_t body_limit() const = 0;  // In bytes. It is asked only after answer_head().

  // On a thread of its own. It must return soon after the client has left.
  virtual void answer(const HttpRequest& request, HttpExchange& exchange) = 0;
};

// Speaks HTTP/1.1 for as long as it lives. On destruction, responses in flight get a second to
// finish.
class HttpTransport {
 public:
  // `handler` must outlive it.
  static Result<std::unique_ptr<HttpTransport>> open(const Address& address,
                                                     size_t most_connections, HttpHandler& handler);
  virtual ~HttpTransport() = default;

  virtual const Address& address() const = 0;  // With the port that was bound.
};

}  // namespace plumb::server

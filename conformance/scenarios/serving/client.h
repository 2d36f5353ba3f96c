#pragma once

#include "conformance/test_support/program.h"

// HTTP to a port on the loopback interface.
namespace plumb {

constexpr const char* text_route = "/v1/completions";
constexpr const char* chat_route = "/v1/chat/completions";

struct HttpAnswer {
  int status = 0;
  std::string body;
  std::map<std::string, std::string> headers;

  Json json() const;           // The status must be 200.
  Json::Array events() const;  // Of a stream, which must end in [DONE].
  // Must have this status, and the shape of OpenAI's errors.
  Json error(int expected_status, std::string_view finding_code) const;
};

struct ApiClient {
  enum class Coding : uint8_t { plain, chunked, gzip };

  HttpAnswer get(const std::string& path) const;
  HttpAnswer post(const std::string& path, const std::string& body,
                  Coding coding = Coding::plain) const;
  Json choice(const std::string& path, const std::string& body) const;  // The first.
  void await_load(uint64_t running, uint64_t waiting = 0) const;
  void await_health(int status) const;

  int port = 0;
  std::string key;
};

// For what no library would send, and for leaving at a bad moment.
class RawClient {
 public:
  RawClient(int port, std::string_view bytes, const char* own_address = nullptr);
  RawClient(const RawClient&) = delete;
  RawClient& operator=(const RawClient&) = delete;
  ~RawClient();

  void send(std::string_view bytes) const;
  const std::string& read_until(std::string_view part);
  HttpAnswer last_answer();  // Once the server has closed the connection.
  void leave();              // Closes this end, and waits for the server to close its own.

 private:
  bool read_more();

  int socket_;
  std::string received_;
};

std::string raw_post(std::string_view path, std::string_view body);  // The connection's last.

// The text of a choice of either route, whole or from a stream.
std::string text_in(const Json& choice);
std::string streamed_text(const Json::Array& events, uint64_t index = 0);

}  // namespace plumb

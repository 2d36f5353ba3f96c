#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace plumb {

struct MockRequest {
  std::string method;
  std::string path;                            // Decoded.
  std::string target;                          // As sent, with the query.
  std::map<std::string, std::string> headers;  // By lower-case name.
  std::string body;

  std::string header(const std::string& name) const;
};

struct MockReply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  uint64_t zeros = 0;  // They follow the body, and are made only as the client reads them.
  bool without_length = false;
  std::optional<size_t> cut_after;  // Hang up after this much of the body...
  bool stall = false;               // ...or fall silent there.
};

// Content as a good server sends it, honouring Range and If-Range. `zeros` follow it.
MockReply file_reply(const MockRequest& request, const std::string& content,
                     std::map<std::string, std::string> headers = {}, uint64_t zeros = 0);

// An HTTP server on a loopback port of the system's choosing.
class MockServer {
 public:
  using Handler = std::function<MockReply(const MockRequest&)>;

  MockServer();
  MockServer(int port, Handler handler);  // Or on this port, unless it is 0.
  ~MockServer();

  std::string url(const std::string& path = "") const;
  void answer(Handler handler);  // Calls never overlap.

  // Those so far whose "METHOD TARGET" holds `part`.
  std::vector<MockRequest> requests(const std::string& part = "") const;
  void forget_requests();
  uint64_t sent_bytes() const;  // Of bodies, whether or not the client read them.

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A loopback port that is ours and serves nothing: it refuses, connects and never answers, or drops
// every packet as a firewall does.
class DeadPort {
 public:
  enum class Kind : uint8_t { refusing, silent, dropping };

  explicit DeadPort(Kind kind);
  DeadPort(const DeadPort&) = delete;
  DeadPort& operator=(const DeadPort&) = delete;
  ~DeadPort();

  const std::string& url() const { return url_; }

 private:
  int socket_;
  int queued_ = -1;
  std::string url_;
};

}  // namespace plumb

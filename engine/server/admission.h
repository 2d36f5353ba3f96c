#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

#include "server/http.h"

namespace plumb::server {

inline Finding client_disconnected() { return http_refusal(499, "the client disconnected"); }

// Limits how many requests are admitted at once. Each counts for as long as its Place lives.
class Admission {
 public:
  struct Leave {
    Admission* admission;
    void operator()(const HttpExchange* exchange) const;
  };
  using Place = std::unique_ptr<const HttpExchange, Leave>;

  explicit Admission(size_t most) : most_(most) {}

  // Both fail with `server-busy`. Requests whose clients have left do not count.
  Status check_room();
  Result<Place> enter(const HttpExchange& exchange);

  // Blocks until admitted, or until the client disconnects. Here disconnected requests count too.
  Result<Place> wait_to_enter(const HttpExchange& exchange);

 private:
  Status room_status() const;
  Place place_for(const HttpExchange& exchange);

  size_t most_;
  std::mutex mutex_;
  std::condition_variable freed_;
  std::set<const HttpExchange*> inside_;
};

}  // namespace plumb::server

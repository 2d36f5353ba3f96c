#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

#include "server/http.h"

namespace plumb::server {

inline Finding client_disconnected() { return http_refusal(499, "the client disconnected"); }

// Room for so many requests at once.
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

  // Waits for room, unless the client leaves. Every request that has a place counts.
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

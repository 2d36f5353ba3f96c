#pragma once

#include "cluster/address.h"
#include "server/scheduler.h"

namespace plumb::server {

struct FrontSettings {
  Address address;
  std::optional<std::string> api_key;
  uint64_t most_requests = 0;                        // Running and waiting.
  std::function<void(const std::string& line)> log;  // May be empty; any thread calls it.
};

// Answers HTTP on threads of its own for as long as it lives.
class HttpFront {
 public:
  // `offer` and `scheduler` must outlive it.
  static Result<std::unique_ptr<HttpFront>> open(FrontSettings settings, const Offer& offer,
                                                 Scheduler& scheduler);
  virtual ~HttpFront() = default;

  virtual const Address& address() const = 0;  // With the port that it really has.
};

}  // namespace plumb::server

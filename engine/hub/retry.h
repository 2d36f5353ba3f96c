#pragma once

#include <cstdint>

#include "base/result.h"
#include "hub/http.h"

namespace plumb {

// The waits between attempts at one thing.
class Backoff {
 public:
  explicit Backoff(const Timeouts& timeouts) : timeouts_(timeouts) {}

  // After a failure: waits and returns true, or returns false if it is time to give up.
  Result<bool> wait(uint64_t retry_after);

  // The failed attempt made progress, so the count of failures is reset.
  void note_progress();

 private:
  Timeouts timeouts_;
  int failures_ = 0;
  int fresh_starts_ = 0;
};

bool worth_retrying(const HttpReply& reply);

// The first reply that is not worth retrying, or the last. A hurried request is sent only once.
// A success that `check` finds fault with counts as a broken transfer.
HttpReply send_with_retries(HttpClient& client, const HttpRequest& request,
                            const std::function<Status(const HttpReply&)>& check = {});

}  // namespace plumb

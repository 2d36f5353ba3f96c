#include "hub/retry.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "platform/pause.h"
#include "platform/process.h"

namespace plumb {

Result<bool> Backoff::wait(uint64_t retry_after) {
  const auto asked = static_cast<double>(retry_after);
  if (++failures_ >= timeouts_.attempts || asked > timeouts_.longest_retry) return false;
  // Nodes that failed together should not all come back together.
  const double jitter = random_fraction(static_cast<uint64_t>(monotonic_seconds() * 1e9), 0);
  const double usual = std::ldexp(timeouts_.first_retry, failures_ - 1) * (1 - jitter / 4);
  TRY(pause_for(std::max(asked, std::min(usual, timeouts_.longest_retry))));
  return true;
}

void Backoff::note_progress() {
  constexpr int fresh_start_limit = 1000;  // Bounds a server that gives one byte per connection.
  if (++fresh_starts_ <= fresh_start_limit) failures_ = 0;
}

bool worth_retrying(const HttpReply& reply) {
  if (!reply.transfer.ok()) return reply.transient;
  return reply.code == 408 || reply.code == 429 || (reply.code >= 500 && reply.code != 501);
}

HttpReply send_with_retries(HttpClient& client, const HttpRequest& request,
                            const std::function<Status(const HttpReply&)>& check) {
  Backoff backoff(client.timeouts());
  while (true) {
    HttpReply reply = client.send(request);
    if (check && reply.succeeded()) {
      reply.transfer = check(reply);
      reply.transient = true;
    }
    if (request.hurried || !worth_retrying(reply)) return reply;
    const Result<bool> again = backoff.wait(reply.retry_after);
    if (!again.ok()) reply.transfer = again.status();
    if (!again.ok() || !*again) return reply;
  }
}

}  // namespace plumb

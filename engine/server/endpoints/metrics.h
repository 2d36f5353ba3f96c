#pragma once

#include <map>
#include <mutex>

#include "server/piece.h"

namespace plumb::server {

// What replies have cost. Times are summed over choices.
struct ReplyTotals {
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t generated_tokens = 0;
  uint64_t drafted_tokens = 0;
  uint64_t accepted_tokens = 0;
  double queue_seconds = 0;
  double eval_seconds = 0;
  double sync_seconds = 0;

  // A prompt's cached tokens count for the first of its choices only, as in `usage`.
  void add(const ReplyChunk& piece, uint64_t choices_each);
  void add(const ReplyTotals& more);
};

// What other parts of the server count.
struct ServerState {
  bool is_available = false;
  uint64_t running = 0;
  uint64_t waiting = 0;
  uint64_t encoded_media = 0;
};

// The counters of /metrics. Thread-safe.
class Metrics {
 public:
  // `route` is a literal, so that no client can add a series.
  void count_response(std::string_view route, int status);
  // Once a request has ended, so that no one can watch another's tokens arrive.
  void add(const ReplyTotals& request);

  std::string text(std::string_view model, const ServerState& state) const;  // For Prometheus.

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, uint64_t> responses_;
  ReplyTotals totals_;
};

}  // namespace plumb::server

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace plumb {

// Counts the bytes in the bodies of all replies.
using ByteCounter = std::shared_ptr<std::atomic<uint64_t>>;

// How long the network is waited for. Times are in seconds.
struct Timeouts {
  int attempts = 5;           // Consecutive ones without progress.
  double first_retry = 0.5;   // Doubles with each attempt.
  double longest_retry = 60;  // A server that asks for a longer wait is given up on.
  double stall = 30;          // HF_HUB_DOWNLOAD_TIMEOUT overrides it.
  double hurried = 3;         // For asking whether a cached copy is still current.
  double lock = 120;          // Beyond `stall`, for another process whose download stands still.
};

struct PullOptions {
  // Hash cached files again, and replace those that are damaged. Otherwise only sizes are checked.
  bool recheck = false;
  Timeouts timeouts;
  ByteCounter traffic;  // May be null.
};

}  // namespace plumb

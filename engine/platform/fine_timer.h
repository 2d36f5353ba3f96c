#pragma once

namespace plumb {

// While one lives, waits end within a millisecond of their time. Windows' usual 15.6 ms are longer
// than a token, but finer ticks cost power, so only a job holds one.
class FineTimer {
 public:
#ifdef _WIN32
  FineTimer();
  ~FineTimer();
#else
  FineTimer() = default;
#endif
  FineTimer(const FineTimer&) = delete;
  FineTimer& operator=(const FineTimer&) = delete;
};

}  // namespace plumb

#include "platform/pause.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "platform/process.h"

namespace plumb {

double monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Status pause_for(double seconds) {
  const double end = monotonic_seconds() + seconds;
  while (true) {
    TRY(check_interrupt());
    const double left = end - monotonic_seconds();
    if (left <= 0) return {};
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(left, 0.05)));
  }
}

}  // namespace plumb

#include "platform/fine_timer.h"

#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <timeapi.h>

namespace plumb {

FineTimer::FineTimer() {
  // Windows 11 would slow down a process whose window is hidden, as a worker's often is, and ignore
  // its timer. Earlier ones refuse the second flag, so each has its call.
  constexpr ULONG execution_speed = 1;
  constexpr ULONG ignore_timer_resolution = 4;
  for (const ULONG turned_off : {execution_speed, execution_speed | ignore_timer_resolution}) {
    PROCESS_POWER_THROTTLING_STATE state{.Version = 1, .ControlMask = turned_off};
    ::SetProcessInformation(::GetCurrentProcess(), ProcessPowerThrottling, &state, sizeof(state));
  }
  ::timeBeginPeriod(1);
}

FineTimer::~FineTimer() { ::timeEndPeriod(1); }

}  // namespace plumb

#pragma once

#include "base/result.h"

namespace plumb {

// Sleeps, but fails as soon as check_interrupt() does.
Status pause_for(double seconds);

}  // namespace plumb

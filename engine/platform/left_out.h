#pragma once

#include "base/finding.h"

namespace plumb {

// For a part that this build lacks. `finding` says how to build it, which is no help on Windows:
// there it becomes `unsupported-feature`, and points to WSL.
Finding left_out(Finding finding);

}  // namespace plumb

#pragma once

#include "conformance/case.h"
#include "runtime/engine.h"

namespace plumb {

// Tests every copy path of every backend and pair of backends, and every operation and tensor type
// against the CPU's definitions. `notify` gets the finding of each case that fails.
std::vector<Case> device_cases(const std::vector<Backend>& backends,
                               std::optional<vulkan::CopyPath> only, const Notify& notify);

}  // namespace plumb

#pragma once

#include <string_view>
#include <vector>

#include "base/result.h"
#include "compute/cpu/kernels.h"

namespace plumb::cpu {

struct Isa {
  std::string_view name;
  const KernelSet* kernels = nullptr;
};

// Those that this processor runs, fastest first; the last is "scalar". Dispatch, tests and
// conformance cases all walk this list.
std::vector<Isa> usable_isas();

// `name` may be "auto".
Result<Isa> choose_isa(std::string_view name);

}  // namespace plumb::cpu

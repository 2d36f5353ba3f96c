#pragma once

#include "cli/options.h"

namespace plumb {

// Refuses the flags that ask for more than this machine's CPU.
Status check_one_node(const Options& options);

}  // namespace plumb

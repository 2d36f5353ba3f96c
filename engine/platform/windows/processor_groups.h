#pragma once

#include <optional>

#include "platform/topology.h"
#include "platform/windows/win32.h"

namespace plumb::win32 {

// Windows has processors in groups of up to 64, and one mask covers one group. Processor N of group
// G is CPU 64 G + N here. `records` are what GetLogicalProcessorInformationEx gives.
std::vector<CoreGroup> core_groups_in(std::span<const std::byte> records,
                                      const std::optional<GROUP_AFFINITY>& allowed);

}  // namespace plumb::win32

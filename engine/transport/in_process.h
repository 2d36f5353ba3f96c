#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "transport/group.h"

namespace plumb {

// Shards that are threads of this process, by rank.
std::vector<std::unique_ptr<Group>> in_process_group(
    size_t size, std::chrono::milliseconds deadline = std::chrono::minutes(30));

}  // namespace plumb

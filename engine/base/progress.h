#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace plumb {

// Told how far a long job has come, in bytes. `total` is 0 when it is unknown; the last call of a
// job that succeeds has `done == total`.
using Progress = std::function<void(std::string_view what, uint64_t done, uint64_t total)>;

inline void ignore_progress(std::string_view /*what*/, uint64_t /*done*/, uint64_t /*total*/) {}

}  // namespace plumb

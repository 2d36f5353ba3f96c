#pragma once

#include <cstdint>
#include <span>

namespace plumb {

// Random bytes that are fit for a key. False if the system has none.
[[nodiscard]] bool draw_secret_bytes(std::span<uint8_t> out);

}  // namespace plumb

#pragma once

#include <cstdint>

#include "base/result.h"

namespace plumb {

// A port that nothing listens on at this moment.
Result<uint16_t> free_loopback_port();

// Whether a connection to that port succeeds. It is closed at once.
bool listens_on_loopback(uint16_t port);

}  // namespace plumb

#pragma once

#include <functional>

#include "transport/link_model.h"
#include "transport/transport.h"

namespace plumb {

// Delays the frames of passes and link probes as `link` would; weights load at full speed. The
// sender stamps each frame with its due time, and the receiver holds it until then. That needs no
// extra thread, but both ends must use this wrapper and share a clock.
std::unique_ptr<Transport> emulate_link(Transport& real, LinkModel link, uint64_t seed,
                                        std::function<double()> clock);

}  // namespace plumb

#pragma once

#include <functional>

#include "transport/link_model.h"
#include "transport/transport.h"

namespace plumb {

// Makes the frames of passes and link probes arrive as late as `link` would bring them; weights
// load at full speed. The sender notes on each frame when it is due and the receiver holds it until
// then, so no thread competes for a core, but both ends need this, and the same clock.
std::unique_ptr<Transport> emulate_link(Transport& real, LinkModel link, uint64_t seed,
                                        std::function<double()> clock);

}  // namespace plumb

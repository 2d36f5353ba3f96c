#pragma once

#include <cstdint>

namespace plumb {

// Programs that this one starts do not inherit the socket.
void keep_from_children(uintptr_t socket);

// Before binding: a restarted server gets its port at once, but two cannot share one.
void allow_quick_rebind(uintptr_t socket);

// Windows lets one server listen on a port of all addresses, and another on that port of one of
// them, where it takes the first one's clients. Whether a new server would be such a pair's second.
bool would_share_port(uint16_t port, bool on_all_addresses);

}  // namespace plumb

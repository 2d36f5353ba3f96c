#pragma once

namespace plumb {

// Programs that this one starts do not inherit the socket.
void keep_from_children(int descriptor);

// Before binding: a restarted server gets its port at once, but two cannot share one.
void allow_quick_rebind(int descriptor);

}  // namespace plumb

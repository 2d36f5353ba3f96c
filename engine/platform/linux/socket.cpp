#include "platform/socket.h"

#include <fcntl.h>
#include <sys/socket.h>

namespace plumb {

void keep_from_children(int descriptor) { ::fcntl(descriptor, F_SETFD, FD_CLOEXEC); }

void allow_quick_rebind(int descriptor) {
  const int yes = 1;
  ::setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
}

}  // namespace plumb

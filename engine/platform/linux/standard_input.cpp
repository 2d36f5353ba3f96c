#include "platform/standard_input.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "platform/file_findings.h"

namespace plumb {

bool input_is_terminal() { return ::isatty(STDIN_FILENO) == 1; }

bool input_arrives_within(int milliseconds) {
  pollfd wait{.fd = STDIN_FILENO, .events = POLLIN};
  return ::poll(&wait, 1, milliseconds) > 0;
}

Result<bool> read_arrived_input(std::string& text) {
  std::array<char, 4096> bytes{};
  const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
  if (count < 0 && errno != EINTR && errno != EAGAIN) return unreadable_input(std::strerror(errno));
  if (count > 0) text.append(bytes.data(), count);
  return count != 0;
}

}  // namespace plumb

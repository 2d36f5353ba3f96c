#include "platform/standard_input.h"

#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace plumb {

bool input_is_terminal() { return ::isatty(STDIN_FILENO) == 1; }

std::shared_ptr<void> take_keys_as_typed() {
  termios usual{};
  if (::isatty(STDERR_FILENO) != 1 || ::tcgetattr(STDIN_FILENO, &usual) != 0) return nullptr;
  std::shared_ptr<termios> restorer(new termios(usual), [](const termios* settings) {
    ::tcsetattr(STDIN_FILENO, TCSANOW, settings);
    delete settings;
  });
  usual.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  usual.c_cc[VMIN] = 1;
  usual.c_cc[VTIME] = 0;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &usual);
  return restorer;
}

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

#include "platform/standard_input.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace plumb {
namespace {

termios usual_modes;
termios our_modes;

void take_terminal() { ::tcsetattr(STDIN_FILENO, TCSANOW, &our_modes); }

// The shell gets the terminal back as it was, and the signal then takes its course.
void give_terminal_back(int signal) {
  const int earlier_error = errno;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &usual_modes);
  const struct sigaction by_default{};
  struct sigaction ours{};
  ::sigaction(signal, &by_default, &ours);
  ::raise(signal);
  ::sigaction(signal, &ours, nullptr);
  take_terminal();
  errno = earlier_error;
}

class TakenTerminal {
 public:
  TakenTerminal() {
    struct sigaction action{};
    action.sa_handler = give_terminal_back;
    action.sa_flags = SA_NODEFER | SA_RESTART;
    ::sigaction(SIGTSTP, &action, &on_stop_);
    ::sigaction(SIGQUIT, &action, &on_quit_);
    take_terminal();
  }
  TakenTerminal(const TakenTerminal&) = delete;
  TakenTerminal& operator=(const TakenTerminal&) = delete;
  ~TakenTerminal() {
    ::sigaction(SIGTSTP, &on_stop_, nullptr);
    ::sigaction(SIGQUIT, &on_quit_, nullptr);
    ::tcsetattr(STDIN_FILENO, TCSANOW, &usual_modes);
  }

 private:
  struct sigaction on_stop_{};
  struct sigaction on_quit_{};
};

}  // namespace

bool input_is_terminal() { return ::isatty(STDIN_FILENO) == 1; }

std::shared_ptr<void> take_keys_as_typed() {
  if (::isatty(STDERR_FILENO) != 1 || ::tcgetattr(STDIN_FILENO, &usual_modes) != 0) return nullptr;
  our_modes = usual_modes;
  our_modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  our_modes.c_iflag &= ~static_cast<tcflag_t>(ICRNL);  // Or a pasted CRLF would be two line ends.
  our_modes.c_cc[VMIN] = 1;
  our_modes.c_cc[VTIME] = 0;
  return std::make_shared<TakenTerminal>();
}

size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 2 ? size.ws_col : SIZE_MAX;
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

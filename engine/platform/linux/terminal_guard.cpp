#include "platform/linux/terminal_guard.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

namespace plumb {
namespace {

// SIGALRM ends a process that is too slow to unwind after an interrupt.
constexpr std::array guarded_signals = {SIGTSTP, SIGQUIT, SIGALRM};

std::array<struct sigaction, NSIG> previous_actions;
termios original_mode;
termios editing_mode;
std::atomic<bool> resumed;

void restore_terminal_and_reraise(int signal) {
  const int saved_errno = errno;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &original_mode);
  struct sigaction ours{};
  ::sigaction(signal, &previous_actions[signal], &ours);
  ::raise(signal);
  ::sigaction(signal, &ours, nullptr);
  ::tcsetattr(STDIN_FILENO, TCSANOW, &editing_mode);
  resumed = true;
  errno = saved_errno;
}

}  // namespace

TerminalGuard::TerminalGuard(const termios& original) {
  original_mode = original;
  ::tcgetattr(STDIN_FILENO, &editing_mode);
  struct sigaction action{};
  action.sa_handler = restore_terminal_and_reraise;
  action.sa_flags = SA_NODEFER | SA_RESTART;
  for (const int signal : guarded_signals) ::sigaction(signal, &action, &previous_actions[signal]);
}

TerminalGuard::~TerminalGuard() {
  for (const int signal : guarded_signals) ::sigaction(signal, &previous_actions[signal], nullptr);
}

bool TerminalGuard::was_resumed() { return resumed.exchange(false); }

}  // namespace plumb

#pragma once

#include <termios.h>

namespace plumb {

// While it lives, a signal that suspends the process or ends it without unwinding first puts the
// terminal back in `original` mode. Resuming restores the mode that it had at construction.
// libedit's own handlers cover only the time in which it reads a line.
class TerminalGuard {
 public:
  explicit TerminalGuard(const termios& original);
  TerminalGuard(const TerminalGuard&) = delete;
  TerminalGuard& operator=(const TerminalGuard&) = delete;
  ~TerminalGuard();

  static bool was_resumed();  // Since the last call.
};

}  // namespace plumb

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

// This process: its environment, standard streams, clock and signals.
namespace plumb {

// Absent if unset or empty.
std::optional<std::string> environment_variable(const char* name);

enum class Stream : uint8_t { out, error };
bool is_terminal(Stream stream);
Status write_stream(Stream stream, std::string_view text);  // Unbuffered.

double monotonic_seconds();

// From now on Ctrl-C, SIGTERM and SIGHUP only make check_interrupt() fail, so that work unwinds and
// cleans up; after five seconds the process ends regardless. Failed writes raise no signal.
void catch_interrupts();

// While one lives, Ctrl-C only makes pressed() true, and does not make check_interrupt() fail.
class GentleCtrlC {
 public:
  GentleCtrlC();
  GentleCtrlC(const GentleCtrlC&) = delete;
  GentleCtrlC& operator=(const GentleCtrlC&) = delete;
  ~GentleCtrlC();

  static bool pressed();
};

// A model in many parts keeps them all open, and a node has several sockets for each other.
void allow_many_open_files();

// Long loops call this.
Status check_interrupt();

// Treats a reader that went away like a signal: the program unwinds and ends quietly.
void interrupt_for_closed_pipe();

// Ends the process by the signal that interrupted it, if any did.
void reraise_interrupt();

}  // namespace plumb

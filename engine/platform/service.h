#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace plumb {

#ifdef _WIN32
constexpr size_t longest_argument = 30'000;  // The whole command has 32,767 characters.
#else
constexpr size_t longest_argument = (128 << 10) - 1;
#endif

// Another program that runs beside this one. What it prints is collected all the time, so that it
// never waits for us. The destructor asks it to end, by SIGTERM or Ctrl-Break, and a little later
// kills it and its children.
class Service {
 public:
  virtual ~Service() = default;

  // How it has ended, within `seconds`: "exit status 0", or "signal 11 (Segmentation fault)".
  virtual std::optional<std::string> ending(double seconds) = 0;
  virtual std::string log() const = 0;  // The tail of standard output and error.

  // For a dialogue, in which the lines of standard output that start with '{' stay out of the log.
  // These give false, or nothing, after `seconds`, an interrupt or the program's end.
  virtual bool say(std::string_view text, double seconds) = 0;
  virtual std::optional<std::string> hear(double seconds) = 0;
};

// The first word is a path, or a name on the PATH. No shell is involved. The words may start with
// `env NAME=VALUE...`, on Windows too.
Result<std::unique_ptr<Service>> start_service(const std::vector<std::string>& words,
                                               bool dialogue = false);

}  // namespace plumb

#pragma once

#include <span>
#include <string>

#include "cli/commands/commands.h"

namespace plumb {

struct Invocation {
  Command command = nullptr;  // Null if `message` is all that was asked for.
  Options options;
  std::string message;  // The help, the version, the manual or a completion script.
};

// Tells `console` of --json even when the rest is wrong.
Result<Invocation> parse_arguments(std::span<const char* const> arguments, Console& console);

}  // namespace plumb

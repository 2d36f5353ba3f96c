#pragma once

#include <span>

#include "cli/arguments.h"

// Both report how the command ended, even with no memory left, and return the exit status.
namespace plumb {

int run_command_line(std::span<const char* const> arguments);
int run_invocation(const Invocation& invocation, Console& console);

}  // namespace plumb

#pragma once

#include <CLI/CLI.hpp>

#include "cli/arguments.h"

namespace plumb {

constexpr std::string_view example_words = "Example:\n  ";  // They begin a command's footer.

// The help's headings for the flags that give a command its input. The parser holds users to them.
constexpr const char* required_input = "Input, exactly one of";
constexpr const char* optional_input = "Input, at most one of";

void declare_commands(CLI::App& app, Invocation& invocation, bool& json);

}  // namespace plumb

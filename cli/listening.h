#pragma once

#include "cli/console.h"
#include "cli/options.h"

namespace plumb {

constexpr std::string_view listening_words = "listening on ";

// From --host and --port, or else the command's own defaults.
Result<Address> listening_address(const Options& options, std::string_view host, uint16_t port);

// Prints the address as the first line of output, which a parent process may wait for.
Status say_listening(const std::string& where, Console& console);

}  // namespace plumb

#pragma once

#include <optional>
#include <string>

namespace plumb {

// The numeric address of a host, IPv4 if it has one. Nothing if the name is unknown, or the answer
// takes longer than `seconds`.
std::optional<std::string> resolve_host(const std::string& name, double seconds);

}  // namespace plumb

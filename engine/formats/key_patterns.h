#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

// For the readers that account for all the keys of a file.
namespace plumb {

// `patterns` are names with spaces between them. In a name, * stands for any text.
bool matches_any(std::string_view patterns, std::string_view key);

// The warning about `keys`, of which there is at least one.
Finding unknown_keys(std::string_view file, std::span<const std::string> keys);

}  // namespace plumb

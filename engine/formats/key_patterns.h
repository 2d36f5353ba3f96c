#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

// For readers that report every key that they do not know.
namespace plumb {

// `patterns` are names with spaces between them. In a name, * stands for any text.
bool matches_any(std::string_view patterns, std::string_view key);

// The warning about `keys`, of which there is at least one.
Finding unknown_keys(std::string_view file, std::span<const std::string> keys);

}  // namespace plumb

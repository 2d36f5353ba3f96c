#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace plumb {

// The usual texts of a schema's `format`. Each is valid, but not every valid one is among them.
struct StringFormat {
  std::string pattern;
  uint64_t most_length = UINT64_MAX;
};

// Nothing for a name that JSON Schema does not define, and so asks for nothing; and for "regex".
std::optional<StringFormat> string_format(std::string_view name);

}  // namespace plumb

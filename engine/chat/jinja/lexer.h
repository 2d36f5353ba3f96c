#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/jinja/value.h"

namespace plumb::jinja {

struct Token {
  enum class Type : uint8_t { text, name, string, number, symbol, end };

  Type type = Type::end;
  size_t offset = 0;
  std::string_view spelling;  // Tags open and close with the symbols {{ }} {% and %}.
  Value value;                // Of text, a string or a number.
};

// With "\n" for every kind of line end, and without the last, as Jinja reads a template.
std::string normalize_line_ends(std::string_view source);

// Drops comments and applies whitespace control, with trim_blocks and lstrip_blocks on. The last
// token is of type `end`.
std::vector<Token> tokenize(std::string_view source);

}  // namespace plumb::jinja

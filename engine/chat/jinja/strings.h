#pragma once

#include "chat/jinja/value.h"

// Python's operations on strings. Each keeps track of which bytes came from the input.
namespace plumb::jinja {

enum class Side : uint8_t { left, right, both };
enum class Casing : uint8_t {
  lower,
  upper,
  capitalized,
  title,        // A word starts after anything that has no case, as in str.title.
  jinja_title,  // A word starts after a space, hyphen or opening bracket.
};

// A byte offset, or npos.
size_t find_first(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);

// `characters` and `separator` may be none, for whitespace. A negative `most` sets no limit.
Text strip(const Text& text, const Value& characters, Side side);
Items split(const Text& text, const Value& separator, int64_t most, Side from);
Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t most);

Items split_lines(const Text& text, bool keep_ends);
Text join(const Items& strings, const Text& separator);
Text change_case(const Text& text, Casing casing);
Text pad(const Text& text, int64_t width, const Text& fill, Side side);
Value escape_html(const Value& string);  // Markup stays as it is.

// Whether the text has characters with a case, and all are of this one.
bool is_all_in_case(std::string_view text, Casing casing);

// Appends `text`, with each character for which `rewrite` gives something replaced by that.
void append_rewritten(Text& out, const Text& text,
                      const std::function<std::string(char32_t)>& rewrite);

}  // namespace plumb::jinja

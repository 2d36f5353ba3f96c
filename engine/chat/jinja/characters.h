#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Characters as Python sees them, in UTF-8. Bytes that are not valid are kept, and belong to no
// class.
namespace plumb::jinja {

constexpr char32_t not_a_character = 0x110000;

struct Character {
  char32_t value = 0;
  size_t begin = 0;
  size_t end = 0;
};

Character character_at(std::string_view text, size_t offset);      // offset < text.size()
Character character_before(std::string_view text, size_t offset);  // offset > 0

int64_t count_characters(std::string_view text);

// Where the character at `index` starts. A negative index counts from the end. Stops at either end.
size_t character_offset(std::string_view text, int64_t index);

// The offset after the whitespace that starts at `offset`, or before that which ends there.
size_t skip_spaces(std::string_view text, size_t offset);
size_t skip_spaces_back(std::string_view text, size_t offset);

bool is_space(char32_t character);
bool is_line_break(char32_t character);
bool is_letter(char32_t character);
bool is_digit(char32_t character);
bool is_alphanumeric(char32_t character);
bool is_lower(char32_t character);
bool is_upper(char32_t character);
bool is_printable(char32_t character);

std::string lower_form(char32_t character);
std::string upper_form(char32_t character);

}  // namespace plumb::jinja

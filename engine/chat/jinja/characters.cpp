#include "chat/jinja/characters.h"

#include <utf8proc.h>

#include "base/utf8.h"
#include "chat/jinja/budget.h"

namespace plumb::jinja {
namespace {

bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

Character decode_character(std::string_view text, size_t begin, size_t end) {
  spend_on_scan(end - begin);
  const Utf8Character first = first_character(text.substr(begin, end - begin));
  return {first.valid() && first.bytes == end - begin ? first.value : not_a_character, begin, end};
}

size_t next_start(std::string_view text, size_t offset) {
  do ++offset;
  while (offset < text.size() && is_continuation(text[offset]));
  return offset;
}

size_t previous_start(std::string_view text, size_t offset) {
  do --offset;
  while (offset > 0 && is_continuation(text[offset]));
  return offset;
}

bool in_categories(char32_t character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(character));
  return category >= first && category <= last;
}

std::string utf8_of(int32_t character) {
  std::string bytes;
  append_utf8(bytes, static_cast<char32_t>(character));
  return bytes;
}

}  // namespace

Character character_at(std::string_view text, size_t offset) {
  return decode_character(text, offset, next_start(text, offset));
}

Character character_before(std::string_view text, size_t offset) {
  return decode_character(text, previous_start(text, offset), offset);
}

int64_t count_characters(std::string_view text) {
  spend_on_scan(text.size());
  if (text.empty()) return 0;
  int64_t count = 1;
  for (const char byte : text.substr(1)) count += int{!is_continuation(byte)};
  return count;
}

size_t character_offset(std::string_view text, int64_t index) {
  const size_t start = index < 0 ? text.size() : 0;
  size_t offset = start;
  for (; index > 0 && offset < text.size(); --index) offset = next_start(text, offset);
  for (; index < 0 && offset > 0; ++index) offset = previous_start(text, offset);
  spend_on_scan(start == 0 ? offset : start - offset);
  return offset;
}

size_t skip_spaces(std::string_view text, size_t offset) {
  while (offset < text.size()) {
    const Character next = character_at(text, offset);
    if (!is_space(next.value)) break;
    offset = next.end;
  }
  return offset;
}

size_t skip_spaces_back(std::string_view text, size_t offset) {
  while (offset > 0) {
    const Character previous = character_before(text, offset);
    if (!is_space(previous.value)) break;
    offset = previous.begin;
  }
  return offset;
}

bool is_space(char32_t character) {
  return character == '\t' || character == 0x1F || is_line_break(character) ||
         in_categories(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZS);
}

bool is_line_break(char32_t character) {
  return std::u32string_view(U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029").find(character) !=
         std::u32string_view::npos;
}

bool is_letter(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_digit(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND);
}

bool is_alphanumeric(char32_t character) {
  return is_letter(character) ||
         in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_lower(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL);
}

bool is_upper(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU);
}

bool is_printable(char32_t character) {
  return character == ' ' || in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

std::string lower_form(char32_t character) {
  if (character == U'\u0130') return "i\u0307";
  return utf8_of(utf8proc_tolower(static_cast<int32_t>(character)));
}

std::string upper_form(char32_t character) {
  if (character == U'\u00DF') return "SS";
  return utf8_of(utf8proc_toupper(static_cast<int32_t>(character)));
}

}  // namespace plumb::jinja

#include "base/utf8.h"

#include <algorithm>

namespace plumb {
namespace {

constexpr char32_t replacement = 0xFFFD;

bool is_surrogate(char32_t value) { return value >= 0xD800 && value <= 0xDFFF; }

std::string from_wide_units(std::string_view bytes, size_t width, bool big_endian) {
  const auto unit = [&](size_t index) {
    char32_t value = 0;
    for (size_t i = 0; i < width; ++i) {
      const size_t byte = index * width + (big_endian ? i : width - 1 - i);
      value = value << 8 | static_cast<uint8_t>(bytes[byte]);
    }
    return value;
  };
  const size_t units = bytes.size() / width;
  std::string text;
  for (size_t i = 1; i < units; ++i) {  // Unit 0 is the mark.
    char32_t value = unit(i);
    if (value >> 10 == 0x36 && i + 1 < units && unit(i + 1) >> 10 == 0x37) {
      value = 0x10000 + ((value & 0x3FF) << 10) + (unit(++i) & 0x3FF);
    }
    append_utf8(text, is_surrogate(value) || value > 0x10FFFF ? replacement : value);
  }
  if (bytes.size() % width != 0) append_utf8(text, replacement);
  return text;
}

// ASCII in UTF-16 has a zero for every other byte.
bool starts_like_utf16(std::string_view text) {
  if (text.size() < 4) return false;
  const auto zero = [&](size_t at) { return text[at] == '\0'; };
  return zero(0) != zero(1) && zero(0) == zero(2) && zero(1) == zero(3);
}

bool has_invalid_character(std::string_view text, size_t within) {
  for (size_t at = 0; at < std::min(within, text.size());) {
    const Utf8Character next = first_character(text.substr(at));
    if (!next.valid()) return true;
    at += next.bytes;
  }
  return false;
}

}  // namespace

Utf8Character first_character(std::string_view text) {
  using State = Utf8Character::State;
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {State::valid, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {};

  const size_t length = 2 + size_t{lead >= 0xE0} + size_t{lead >= 0xF0};
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  uint8_t low = 0x80;
  uint8_t high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF4) high = 0x8F;

  char32_t value = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    if (i == text.size()) return {State::incomplete, i};
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte < low || byte > high) return {State::invalid, i};
    value = value << 6 | (byte & 0x3FU);
    low = 0x80;
    high = 0xBF;
  }
  return {State::valid, length, value};
}

void append_utf8(std::string& text, char32_t character) {
  constexpr uint8_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
  const int tail = int{character >= 0x80} + int{character >= 0x800} + int{character >= 0x10000};
  text += static_cast<char>(leads[tail] | character >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (character >> (6 * i) & 63));
}

std::string decode_text_file(std::string bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return from_wide_units(bytes, 4, false);
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return from_wide_units(bytes, 4, true);
  if (bytes.starts_with("\xFF\xFE")) return from_wide_units(bytes, 2, false);
  if (bytes.starts_with("\xFE\xFF")) return from_wide_units(bytes, 2, true);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  return bytes;
}

bool blame_encoding(Finding& finding, std::string_view text, size_t within) {
  const bool wide = starts_like_utf16(text);
  if (!wide && !has_invalid_character(text, within)) return false;
  finding.message =
      wide ? "the text is not UTF-8: probably it is UTF-16 with no byte-order mark"
           : "the text is not UTF-8: probably it was saved in a Windows code page (ANSI)";
  finding.add_evidence("likely_encoding", wide ? "utf-16" : "ansi");
  finding.fix = "save the file as UTF-8";
  return true;
}

void warn_of_encoding(Code code, std::string_view file, std::string_view text, Findings& warnings) {
  Finding finding = warning(code, "", {{"file", file}});
  if (blame_encoding(finding, text)) warnings.push_back(std::move(finding));
}

std::string Utf8Stream::push(std::string_view bytes) {
  pending_ += bytes;
  std::string whole;
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const Utf8Character next = first_character(rest);
    if (next.state == Utf8Character::State::incomplete) break;
    append_utf8(whole, next.valid() ? next.value : replacement);
    rest.remove_prefix(next.bytes);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return whole;
}

std::string Utf8Stream::finish() {
  std::string rest;
  if (!pending_.empty()) append_utf8(rest, replacement);
  pending_.clear();
  return rest;
}

}  // namespace plumb

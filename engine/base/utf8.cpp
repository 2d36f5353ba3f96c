#include "base/utf8.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <locale>
#include <span>

namespace plumb {
namespace {

constexpr char32_t replacement = 0xFFFD;

// The length of the character at the start of `text`, or a negative number if it is not valid.
ptrdiff_t decode_one(std::string_view text, int32_t& value) {
  return utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &value);
}

// Whether more bytes could make `prefix` a character. utf8proc does not tell a cut character from
// an invalid one, so try both ends of the range of continuation bytes.
bool can_be_completed(std::string_view prefix) {
  return std::ranges::any_of(std::array{'\x80', '\xBF'}, [&](char filler) {
    std::array<char, 4> bytes = {filler, filler, filler, filler};
    prefix.copy(bytes.data(), bytes.size());
    int32_t value = 0;
    return decode_one({bytes.data(), bytes.size()}, value) > std::ssize(prefix);
  });
}

[[gnu::cold]] Utf8Character invalid_start(std::string_view text) {
  size_t bytes = 0;
  while (bytes < text.size() && can_be_completed(text.substr(0, bytes + 1))) ++bytes;
  using State = Utf8Character::State;
  return {bytes == text.size() ? State::incomplete : State::invalid, std::max<size_t>(bytes, 1)};
}

// The standard library converts, since glibc's iconv loads UTF-16 from a module that a host of
// the tarball may lack, and MinGW has no iconv.
void append_units(std::string& text, std::u16string_view units) {
  const auto& converter =
      std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::u8string utf8(3 * units.size(), 0);
  while (!units.empty()) {
    std::mbstate_t state{};
    const char16_t* read = nullptr;
    char8_t* written = nullptr;
    converter.out(state, units.data(), units.data() + units.size(), read, utf8.data(),
                  utf8.data() + utf8.size(), written);
    text.append(utf8.data(), written);
    units.remove_prefix(read - units.data());
    if (units.empty()) break;
    append_utf8(text, replacement);  // For a lone surrogate.
    units.remove_prefix(1);
  }
}

void append_units(std::string& text, std::u32string_view units) {
  for (const char32_t unit : units) {
    append_utf8(text, utf8proc_codepoint_valid(static_cast<int32_t>(unit)) ? unit : replacement);
  }
}

// `bytes` starts with a byte-order mark.
template <class Unit>
std::string from_code_units(std::string_view bytes) {
  std::basic_string<Unit> units(bytes.size() / sizeof(Unit), 0);
  const size_t whole_bytes = units.size() * sizeof(Unit);
  bytes.copy(reinterpret_cast<char*>(units.data()), whole_bytes);
  if (units[0] != 0xFEFF) {
    for (Unit& unit : units) std::ranges::reverse(std::as_writable_bytes(std::span(&unit, 1)));
  }
  std::string text;
  append_units(text, std::basic_string_view<Unit>(units).substr(1));
  if (whole_bytes != bytes.size()) append_utf8(text, replacement);
  return text;
}

}  // namespace

Utf8Character first_non_ascii_character(std::string_view text) {
  int32_t value = 0;
  const ptrdiff_t bytes = decode_one(text, value);
  if (bytes < 0) return invalid_start(text);
  return {Utf8Character::State::valid, static_cast<size_t>(bytes), static_cast<char32_t>(value)};
}

void append_utf8(std::string& text, char32_t character) {
  std::array<uint8_t, 4> bytes{};
  const ptrdiff_t count = utf8proc_encode_char(static_cast<int32_t>(character), bytes.data());
  for (const uint8_t byte : std::span(bytes).first(count)) text += static_cast<char>(byte);
}

std::string decode_text_file(std::string bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) {
    return from_code_units<char32_t>(bytes);
  }
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return from_code_units<char16_t>(bytes);
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  return bytes;
}

bool blame_encoding(Finding& finding, std::string_view text, size_t within) {
  for (size_t at = 0; at < std::min(within, text.size());) {
    const Utf8Character next = first_character(text.substr(at));
    if (!next.valid() || next.value == 0) {
      finding.message = fmt::format(
          "the file is not UTF-8 text: its first bad byte is 0x{:02x}, on line {}",
          static_cast<uint8_t>(text[at]), std::ranges::count(text.substr(0, at), '\n') + 1);
      finding.add_evidence("bad_byte_offset", at);
      finding.fix = "save the file as UTF-8";
      return true;
    }
    at += next.bytes;
  }
  return false;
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

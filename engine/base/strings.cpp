#include "base/strings.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/utf8.h"

namespace plumb {
namespace {

bool steers_terminal(char32_t c) {
  const bool control = c < 0x20 || (c >= 0x7F && c <= 0x9F);
  const bool direction_override = (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
  return control || direction_override;
}

std::string escaped(std::string_view text, bool keep_lines) {
  std::string out;
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    const std::string_view bytes = text.substr(0, next.bytes);
    const bool layout = bytes == "\n" || bytes == "\t" || text.starts_with("\r\n");
    if (next.valid() && (!steers_terminal(next.value) || (keep_lines && layout))) {
      out += bytes;
    } else if (bytes == "\n") {
      out += "\\n";
    } else {
      for (const char byte : bytes) out += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    }
    text.remove_prefix(next.bytes);
  }
  return out;
}

}  // namespace

std::string printable(std::string_view text) { return escaped(text, false); }
std::string printable_lines(std::string_view text) { return escaped(text, true); }

std::optional<std::vector<std::string>> split_words(std::string_view text) {
  std::vector<std::string> words;
  char quote = 0;
  bool in_word = false;
  for (const char c : text) {
    const bool parts = quote == 0 && (c == ' ' || c == '\t');
    if (!parts && !in_word) words.emplace_back();
    in_word = !parts;
    if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else if (!parts) {
      words.back() += c;
    }
  }
  return quote == 0 && !words.empty() ? std::optional(words) : std::nullopt;
}

std::string shortened(std::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  size_t end = 0;
  while (end < limit) end += first_character(text.substr(end)).bytes;
  return fmt::format("{}{}", text.substr(0, end), end < text.size() ? "..." : "");
}

std::string shell_word(std::string_view text, Shell shell) {
  std::string harmless = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:+";
  harmless += shell == Shell::posix ? '@' : '\\';
  std::string word = text.starts_with('-') ? "./" : "";
  if (!text.empty() && text.find_first_not_of(harmless) == std::string_view::npos)
    return word.append(text);
  if (shell == Shell::posix) {
    for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
    return "'" + word + "'";
  }
  constexpr std::string_view active[] = {"$", "`", "\u201C", "\u201D", "\u201E"};
  for (; !text.empty(); text.remove_prefix(1)) {
    if (std::ranges::any_of(active, [&](auto sign) { return text.starts_with(sign); })) word += '`';
    word.append(text.front() == '"' ? 2 : 1, text.front());
  }
  return '"' + word + (word.ends_with('\\') ? "\\\"" : "\"");
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const size_t begin = text.find_first_not_of(space);
  if (begin == std::string_view::npos) return {};
  return text.substr(begin, text.find_last_not_of(space) + 1 - begin);
}

std::vector<std::string_view> lines_in(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t at = 0; at < text.size(); at += lines.back().size() + 1) {
    lines.push_back(text.substr(at, text.find('\n', at) - at));
  }
  return lines;
}

std::optional<uint64_t> parse_count(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::optional<uint64_t> parse_byte_size(std::string_view text) {
  double value = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  const std::string suffix = lower_case(trimmed({end, text.end()}));
  std::string_view unit = suffix;
  const size_t power =
      unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  if (power != std::string_view::npos) {
    value = std::ldexp(value, 10 * static_cast<int>(power + 1));
    unit.remove_prefix(unit.substr(1) == "ib" ? 2 : 1);
  }
  const bool in_range = value >= 0 && value < 0x1p63;
  if (!in_range || !(unit.empty() || unit == "b")) return std::nullopt;
  return static_cast<uint64_t>(value);
}

std::string format_byte_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::string_view units = "KMGTPE";
  auto value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  constexpr double rounds_to_next_unit = 1023.95;
  for (; value >= rounds_to_next_unit; ++unit) value /= 1024;
  return fmt::format("{:.1f} {}iB", value, units[unit]);
}

}  // namespace plumb

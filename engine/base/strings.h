#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

// Untrusted text as one line that is safe on a terminal: controls, direction overrides and invalid
// bytes are written as escapes.
std::string printable(std::string_view text);

// The same, but line ends and tabs stay.
std::string printable_lines(std::string_view text);

// Windows' quoting is PowerShell's. In cmd, a word with $ or ` is then wrong, but runs nothing.
enum class Shell : uint8_t { posix, windows };
#ifdef _WIN32
constexpr Shell own_shell = Shell::windows;
#else
constexpr Shell own_shell = Shell::posix;
#endif

// Quoted, if need be, so that the shell takes it as one plain argument.
std::string shell_word(std::string_view text, Shell shell = own_shell);

// Splits a command line at unquoted blanks. Nothing if it is empty, or a quote is not closed.
std::optional<std::vector<std::string>> split_words(std::string_view text);

// At most about `limit` bytes, cut between characters, with "..." if anything was left out.
std::string shortened(std::string_view text, size_t limit);

std::string lower_case(std::string_view text);  // ASCII only.
std::string_view trimmed(std::string_view text);

std::vector<std::string_view> lines_in(std::string_view text);  // Without their '\n'.

// Decimal digits and nothing else.
std::optional<uint64_t> parse_count(std::string_view text);

// "900M", "1.5G", "6GiB" or plain bytes; units are binary.
std::optional<uint64_t> parse_byte_size(std::string_view text);

// "663.1 MiB"
std::string format_byte_size(uint64_t bytes);

// "a, b, c", from `name(item)` of every item.
template <class Items, class Name>
std::string comma_list(const Items& items, Name name) {
  std::string list;
  for (const auto& item : items) {
    if (!list.empty()) list += ", ";
    list += name(item);
  }
  return list;
}

}  // namespace plumb

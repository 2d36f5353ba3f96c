#include "tokenizer/piece_spelling.h"

#include <fmt/core.h>

namespace plumb {
namespace {

std::string with_each_replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return replaced.append(text);
}

}  // namespace

std::string spaces_to_marks(std::string_view text) {
  return with_each_replaced(text, " ", space_mark);
}

std::string marks_to_spaces(std::string_view spelling) {
  return with_each_replaced(spelling, space_mark, " ");
}

std::string byte_token_name(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<uint8_t> byte_of_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return {};
  constexpr std::string_view digits = "0123456789ABCDEF";
  const size_t high = digits.find(spelling[3]);
  const size_t low = digits.find(spelling[4]);
  if (high == std::string_view::npos || low == std::string_view::npos) return {};
  return static_cast<uint8_t>(high * 16 + low);
}

}  // namespace plumb

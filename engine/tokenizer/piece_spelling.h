#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// SentencePiece vocabularies write a space as "▁", and the token for a lone byte as "<0x0A>".
namespace plumb {

constexpr std::string_view space_mark = "\u2581";

inline bool has_space_mark(std::string_view text) {
  return text.find(space_mark) != std::string_view::npos;
}

std::string spaces_to_marks(std::string_view text);
std::string marks_to_spaces(std::string_view spelling);

std::string byte_token_name(uint8_t byte);
std::optional<uint8_t> byte_of_token(std::string_view spelling);

}  // namespace plumb

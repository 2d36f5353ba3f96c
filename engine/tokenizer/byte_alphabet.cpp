#include "tokenizer/byte_alphabet.h"

#include <array>
#include <cstdint>

#include "base/utf8.h"

namespace plumb {
namespace {

struct Alphabet {
  std::array<char32_t, 256> character{};
  std::array<std::optional<uint8_t>, 256 + 68> byte{};
};

// Visible Latin-1 characters stand for themselves, and the other 68 bytes follow from U+0100.
constexpr Alphabet alphabet = [] {
  Alphabet table;
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    table.character[byte] = visible ? byte : spare++;
    table.byte[table.character[byte]] = std::optional(static_cast<uint8_t>(byte));
  }
  return table;
}();

}  // namespace

void append_spelled(std::string& spelling, std::string_view bytes) {
  for (const char byte : bytes) {
    append_utf8(spelling, alphabet.character[static_cast<uint8_t>(byte)]);
  }
}

std::string spelled(std::string_view bytes) {
  std::string spelling;
  append_spelled(spelling, bytes);
  return spelling;
}

std::optional<std::string> unspelled(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Utf8Character next = first_character(spelling);
    if (!next.valid() || next.value >= alphabet.byte.size() || !alphabet.byte[next.value]) {
      return std::nullopt;
    }
    bytes += static_cast<char>(*alphabet.byte[next.value]);
    spelling.remove_prefix(next.bytes);
  }
  return bytes;
}

}  // namespace plumb

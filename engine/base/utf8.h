#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/finding.h"

namespace plumb {

// The result of decoding one character.
struct Utf8Character {
  enum class State : uint8_t { valid, invalid, incomplete };  // Incomplete: more bytes may follow.
  State state = State::invalid;
  size_t bytes = 1;    // If not valid, the bytes that one U+FFFD replaces; at least 1.
  char32_t value = 0;  // Only if valid.

  bool valid() const { return state == State::valid; }
};

Utf8Character first_non_ascii_character(std::string_view text);

// `text` is not empty. Inline, since the tokenizer calls it for every character.
inline Utf8Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {Utf8Character::State::valid, 1, lead};
  return first_non_ascii_character(text);
}

// `character` is at most U+10FFFF.
void append_utf8(std::string& text, char32_t character);

// A file's text as UTF-8, without its byte-order mark. A mark selects UTF-16 or UTF-32, in which
// invalid code units become U+FFFD. Any other bytes are returned unchanged.
std::string decode_text_file(std::string bytes);

// If the first `within` bytes of `text` are not UTF-8, rewrites `finding` to say where the first
// bad byte is, and returns true. A zero byte is bad too, or UTF-16 without a mark would often pass.
bool blame_encoding(Finding& finding, std::string_view text, size_t within = SIZE_MAX);

// The same as a warning, for text that can be used byte for byte.
void warn_of_encoding(Code code, std::string_view file, std::string_view text, Findings& warnings);

// Cuts a stream of bytes into whole characters. What can never be valid becomes U+FFFD.
class Utf8Stream {
 public:
  std::string push(std::string_view bytes);  // The characters that `bytes` completes.
  std::string finish();                      // U+FFFD if the stream stopped inside a character.

 private:
  std::string pending_;
};

}  // namespace plumb

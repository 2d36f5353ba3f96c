#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/finding.h"

namespace plumb {

// What lies at the start of some text.
struct Utf8Character {
  enum class State : uint8_t { valid, invalid, incomplete };  // Incomplete: more bytes may follow.
  State state = State::invalid;
  size_t bytes = 1;    // Unless valid, the longest prefix of a character, and at least 1.
  char32_t value = 0;  // Only if valid.

  bool valid() const { return state == State::valid; }
};

// `text` is not empty.
Utf8Character first_character(std::string_view text);

void append_utf8(std::string& text, char32_t character);

// The text of a file as editors save it: a UTF-8 mark is dropped, and UTF-16 or UTF-32 with a mark
// is converted. Anything else is kept byte for byte.
std::string decode_text_file(std::string bytes);

// If the first `within` bytes of decoded text are not UTF-8, rewrites `finding` to name the likely
// encoding, and returns true. A guess is never used to convert the text.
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

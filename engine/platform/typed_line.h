#pragma once

#include <cstdint>
#include <string>

// For use inside platform/ only.
namespace plumb {

// A line as it is typed: what a terminal does by itself, but without its limit of 4095 bytes.
class TypedLine {
 public:
  // Returns what to show for the key. A line end is a key like any other.
  std::string press(char key);

  const std::string& text() const { return text_; }

 private:
  enum class Escape : uint8_t { none, begun, sequence };

  std::string erase_character();
  bool skips(char key);

  std::string text_;
  Escape escape_ = Escape::none;
};

}  // namespace plumb

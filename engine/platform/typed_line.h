#pragma once

#include <cstdint>
#include <string>
#include <vector>

// For use inside platform/ only.
namespace plumb {

// A line as it is typed: what a terminal does by itself, but without its limit of 4095 bytes.
class TypedLine {
 public:
  // The cursor is in `column`, from 0, of a screen that is so wide.
  TypedLine(size_t column, size_t width) : column_(column), width_(width) {}

  // Returns what to show for the key. A line end is a key like any other.
  std::string press(char key);

  const std::string& text() const { return text_; }

 private:
  enum class Escape : uint8_t { none, begun, sequence };
  // A character of the last line, with any marks on it.
  struct Shown {
    size_t offset = 0;
    size_t column = 0;
    bool wraps = false;  // It took the cursor to the next row.
  };

  std::string add(char byte);
  std::string erase_character();
  bool skips(char key);

  size_t column_;
  size_t width_;
  std::string text_;
  std::string unfinished_;  // The first bytes of a character.
  std::vector<Shown> shown_;
  Escape escape_ = Escape::none;
  bool after_return_ = false;
};

}  // namespace plumb

#include "platform/typed_line.h"

#include "base/utf8.h"

namespace plumb {
namespace {

constexpr char control(char letter) { return static_cast<char>(letter & 31); }

// Near enough: the scripts of East Asia, and emoji.
bool takes_two_columns(char32_t character) {
  return (character >= 0x2E80 && character < 0xD7A4) ||
         (character >= 0xFF00 && character < 0xFF61) || character >= 0x1F300;
}

}  // namespace

std::string TypedLine::erase_character() {
  if (text_.empty() || text_.back() == '\n') return "";
  size_t start = text_.size() - 1;
  while (start > 0 && (text_[start] & 0xC0) == 0x80) --start;
  const Utf8Character erased = first_character(std::string_view(text_).substr(start));
  text_.resize(start);
  return takes_two_columns(erased.value) ? "\b\b  \b\b" : "\b \b";
}

// Arrows and the like, which would otherwise reach the model as text.
bool TypedLine::skips(char key) {
  const Escape was = escape_;
  if (key == '\x1b') {
    escape_ = Escape::begun;
  } else if (was == Escape::begun && (key == '[' || key == 'O')) {
    escape_ = Escape::sequence;
  } else if (was != Escape::sequence || key >= '@' || key == '\n') {
    escape_ = Escape::none;
  }
  return key != '\n' && (escape_ != Escape::none || was == Escape::sequence);
}

std::string TypedLine::press(char key) {
  std::string shown;
  const auto erase_while = [&](auto holds) {
    while (!text_.empty() && text_.back() != '\n' && holds(text_.back()))
      shown += erase_character();
  };
  if (skips(key)) return shown;
  if (key == '\x7f' || key == '\b') return erase_character();
  if (key == control('U')) {
    erase_while([](char) { return true; });
  } else if (key == control('W')) {
    erase_while([](char last) { return last == ' '; });
    erase_while([](char last) { return last != ' '; });
  } else if (key != control(key) || key == '\n' || key == '\t') {
    text_ += key;
    shown += key;
  }
  return shown;
}

}  // namespace plumb

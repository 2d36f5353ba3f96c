#include "platform/typed_line.h"

#include <fmt/core.h>

#include <utility>

#include "base/utf8.h"

namespace plumb {
namespace {

constexpr char control(char letter) { return static_cast<char>(letter & 31); }

// Near enough: accents, joiners and selectors take none; the scripts of East Asia, and emoji, two.
size_t columns_of(char32_t character) {
  const auto within = [&](char32_t first, char32_t last) {
    return character >= first && character <= last;
  };
  if (within(0x300, 0x36F) || within(0x200B, 0x200F) || within(0xFE00, 0xFE0F)) return 0;
  return within(0x2E80, 0xD7A3) || within(0xFF00, 0xFF60) || character >= 0x1F300 ? 2 : 1;
}

}  // namespace

std::string TypedLine::add(char byte) {
  unfinished_ += byte;
  const Utf8Character character = first_character(unfinished_);
  if (character.state == Utf8Character::State::incomplete) return "";
  const size_t columns = character.valid() ? columns_of(character.value) : 1;
  if (columns != 0 || shown_.empty()) shown_.push_back({text_.size(), column_});
  text_ += unfinished_;
  std::string shown = std::exchange(unfinished_, {});
  if (shown == "\t") shown = " ";
  column_ += columns;
  if (column_ < width_) return shown;
  shown_.back().wraps = true;
  // What does not fit goes down whole. After the last column, a terminal waits for more.
  column_ = column_ > width_ ? columns : 0;
  return column_ == 0 ? shown + " \r" : shown;
}

std::string TypedLine::erase_character() {
  if (shown_.empty()) return "";
  const Shown last = shown_.back();
  shown_.pop_back();
  text_.resize(last.offset);
  column_ = last.column;
  return fmt::format("{}\x1b[{}G\x1b[J", last.wraps ? "\x1b[A" : "", column_ + 1);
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
    while (!shown_.empty() && holds(text_.back())) shown += erase_character();
  };
  if (std::exchange(after_return_, key == '\r') && key == '\n') return shown;
  if (key == '\r') key = '\n';
  if (skips(key)) return shown;
  if (key == '\x7f' || key == '\b') return erase_character();
  if (key == control('U')) {
    erase_while([](char) { return true; });
  } else if (key == control('W')) {
    erase_while([](char last) { return last == ' '; });
    erase_while([](char last) { return last != ' '; });
  } else if (key == '\n') {
    text_ += std::exchange(unfinished_, {}) + key;
    shown_.clear();
    column_ = 0;
    shown = key;
  } else if (key != control(key) || key == '\t') {
    shown = add(key);
  }
  return shown;
}

}  // namespace plumb

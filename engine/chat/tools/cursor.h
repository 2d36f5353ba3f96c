#pragma once

#include <algorithm>
#include <string_view>

#include "chat/replies/control_marks.h"

namespace plumb {

// A place in a text that may still be arriving.
struct TextCursor {
  std::string_view text;
  size_t at = 0;
  bool saw_end = false;  // If so, more text could change what has been read.

  std::string_view rest() const { return text.substr(at); }

  template <class Predicate>
  std::string_view take_while(Predicate belongs) {
    const size_t begin = at;
    while (at < text.size() && belongs(text[at])) ++at;
    saw_end |= at == text.size();
    return text.substr(begin, at - begin);
  }

  void skip_space() {
    take_while([](char byte) { return white_space.find(byte) != std::string_view::npos; });
  }

  // Both skip white space first.
  bool sees(std::string_view literal) {
    skip_space();
    if (rest().starts_with(literal)) return true;
    saw_end |= literal.starts_with(rest());
    return false;
  }
  bool take(std::string_view literal) {
    if (!sees(literal)) return false;
    at += literal.size();
    return true;
  }

  // Moves to the next `literal`, or else to the end.
  bool seek(std::string_view literal) {
    at = std::min(text.size(), text.find(literal, at));
    saw_end |= at == text.size();
    return at != text.size();
  }
};

}  // namespace plumb

#pragma once

#include <map>
#include <span>

#include "tokenizer/vocabulary.h"

// In the text that a reply's parsers and its grammar see, a control token is its name after a byte
// that UTF-8 never has. So ordinary tokens cannot spell one, even if the model repeats a user.
namespace plumb {

constexpr char control_mark = '\xFF';

class ControlMarks {
 public:
  ControlMarks() = default;
  // For the control tokens of reasoning, and those whose names occur in `markup`.
  ControlMarks(const Vocabulary& vocabulary, std::string_view markup);

  const std::map<TokenId, std::string>& names() const { return names_; }

  // `after` follows each name.
  std::string marked(std::string_view text, std::string_view after = "") const;

 private:
  std::map<TokenId, std::string> names_;
};

std::string unmarked(std::string_view text);

struct FoundMarker {
  size_t at = 0;    // The text's size if there is none.
  size_t size = 0;  // 0 if the text ends before the marker is whole.
};

// The first of `markers` in a text that is still arriving, unless `is_last`.
FoundMarker find_marker(std::string_view text, std::span<const std::string> markers, bool is_last);

constexpr std::string_view white_space = " \t\r\n";

size_t size_without_space(std::string_view text);  // At its end.

}  // namespace plumb

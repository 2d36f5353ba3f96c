#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/jinja/budget.h"
#include "tokenizer/text_range.h"

namespace plumb::jinja {

// A string that knows which of its bytes came from the input rather than from the template.
class Text {
 public:
  Text();
  explicit Text(std::string_view bytes, bool from_input = false);
  Text(const Text& other);
  Text(Text&& other) noexcept;
  Text& operator=(Text&& other) noexcept;
  ~Text();

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }

  const std::vector<TextRange>& input_ranges() const { return input_ranges_; }
  bool has_input(TextRange range) const;
  bool has_input() const { return !input_ranges_.empty(); }

  Text slice(size_t begin, size_t end) const;

  // No argument may be a part of this text.
  void append(std::string_view bytes, bool from_input = false);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, size_t begin, size_t end);
  void append_copies(const Text& other, int64_t count);

 private:
  void mark(TextRange range);

  Charge charge_;
  std::string bytes_;
  std::vector<TextRange> input_ranges_;  // In order; no two touch.
};

}  // namespace plumb::jinja

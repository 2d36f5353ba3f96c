#include "chat/jinja/text.h"

#include "chat/jinja/error.h"

namespace plumb::jinja {

Text::Text() = default;
Text::Text(std::string_view bytes, bool from_input) { append(bytes, from_input); }
Text::Text(const Text& other) = default;
Text::Text(Text&& other) noexcept = default;
Text& Text::operator=(Text&& other) noexcept = default;
Text::~Text() = default;

bool Text::has_input(TextRange range) const { return overlaps(input_ranges_, range); }

Text Text::slice(size_t begin, size_t end) const {
  Text part;
  part.append(*this, begin, end);
  return part;
}

void Text::append(std::string_view bytes, bool from_input) {
  if (bytes.size() > limits::text_bytes - size()) fail_limit("bytes of text", limits::text_bytes);
  charge_.add(bytes.size());
  if (from_input && !bytes.empty()) mark({size(), size() + bytes.size()});
  bytes_ += bytes;
}

void Text::append(const Text& other, size_t begin, size_t end) {
  if (begin >= end) return;
  const size_t start = size();
  append(other.view().substr(begin, end - begin));
  const std::vector<TextRange>& ranges = other.input_ranges_;
  for (auto range = std::ranges::upper_bound(ranges, begin, {}, &TextRange::end);
       range != ranges.end() && range->begin < end; ++range) {
    mark(
        {start + std::max(range->begin, begin) - begin, start + std::min(range->end, end) - begin});
  }
}

void Text::append_copies(const Text& other, int64_t count) {
  for (int64_t i = 0; i < count && !other.empty(); ++i) append(other);
}

void Text::mark(TextRange range) {
  if (has_input() && input_ranges_.back().end == range.begin) {
    input_ranges_.back().end = range.end;
  } else {
    charge_.add(sizeof(TextRange));
    input_ranges_.push_back(range);
  }
}

}  // namespace plumb::jinja

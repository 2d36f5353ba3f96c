#include "chat/replies/control_marks.h"

#include <algorithm>

namespace plumb {

ControlMarks::ControlMarks(const Vocabulary& vocabulary, std::string_view markup) {
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    const std::string& name = vocabulary.tokens[id];
    if (!is_special(vocabulary.kinds[id]) || name.size() < 3 ||
        std::ranges::count(vocabulary.stop_tokens, id) != 0)
      continue;
    if (marks_reply_parts(name) || markup.find(name) != std::string_view::npos)
      names_.emplace(id, name);
  }
}

std::string ControlMarks::marked(std::string_view text, std::string_view after) const {
  std::string result;
  while (!text.empty()) {
    size_t size = 0;
    for (const auto& [id, name] : names_) {
      if (text.starts_with(name)) size = std::max(size, name.size());
    }
    if (size == 0) {
      result += text.front();
    } else {
      result.append(1, control_mark).append(text.substr(0, size)).append(after);
    }
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return result;
}

std::string unmarked(std::string_view text) {
  std::string plain(text);
  std::erase(plain, control_mark);
  return plain;
}

FoundMarker find_marker(std::string_view text, std::span<const std::string> markers, bool is_last) {
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    for (const std::string& marker : markers) {
      if (rest.starts_with(marker)) return {at, marker.size()};
      if (!is_last && marker.starts_with(rest)) return {at, 0};
    }
  }
  return {text.size(), 0};
}

size_t size_without_space(std::string_view text) {
  const size_t last = text.find_last_not_of(white_space);
  return last == std::string_view::npos ? 0 : last + 1;
}

}  // namespace plumb

#include "base/integer_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "base/strings.h"

namespace plumb {

Result<std::vector<int64_t>> parse_integers(std::string_view text, std::string_view flag) {
  constexpr std::string_view separators = ", \t\r\n[]";
  if (const size_t end = text.find(']'); text.find('[', end) != std::string_view::npos) {
    return failure(Code::bad_usage, fmt::format("{} takes one list, not several", flag));
  }
  std::vector<int64_t> values;
  for (size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::string_view word = text.substr(at, text.find_first_of(separators, at) - at);
    int64_t value = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
    if (end != word.end()) {
      return failure(Code::bad_usage, fmt::format("{} takes a list of integers", flag),
                     {{"found", shortened(word, 40)}, {"index", values.size()}},
                     fmt::format("write it as {} 1,2,3", flag));
    }
    // What is too large to hold is out of range for the caller too.
    values.push_back(error == std::errc() ? value : std::numeric_limits<int64_t>::max());
    at = text.find_first_not_of(separators, at + word.size());
  }
  return values;
}

}  // namespace plumb

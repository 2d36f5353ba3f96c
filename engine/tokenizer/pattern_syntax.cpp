#include "tokenizer/pattern_syntax.h"

#include <algorithm>
#include <initializer_list>

// Each function below gives the length of the construct that starts `rest`, or 0 to refuse it.
namespace plumb {
namespace {

bool is_one_of(char character, std::string_view set) {
  return set.find(character) != std::string_view::npos;
}

size_t escape_length(std::string_view rest) {
  if (rest.size() < 2) return 1;
  if (is_one_of(rest[1], R"(sSdDrntfAz !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)")) return 2;
  const size_t close = rest.find('}');
  if (close == std::string_view::npos || rest[2] != '{') return 0;
  if (rest[1] == 'x') return close + 1;
  // General categories only: PCRE2 takes a script's name to include its extensions.
  const bool category = (close == 4 || close == 5) && is_one_of(rest[3], "CLMNPSZ");
  return is_one_of(rest[1], "pP") && category ? close + 1 : 0;
}

// The flags differ (Oniguruma's "m" is PCRE2's "s"), and so does the reach of a bare "(?i)".
size_t group_length(std::string_view rest) {
  for (const std::string_view opening : {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"}) {
    if (rest.starts_with(opening)) return opening.size();
  }
  return rest.starts_with("(?") || rest.starts_with("(*") ? 0 : 1;
}

// Oniguruma reads "{,n}" as a count, "{n,m}+" as a repeated repeat, and "{n}?" as optional.
size_t count_length(std::string_view rest) {
  const size_t close = rest.find_first_not_of("0123456789,", 1);
  if (close == std::string_view::npos || rest[close] != '}') return 1;
  const std::string_view counts = rest.substr(1, close - 1);
  const size_t minimum_digits = std::min(counts.find(','), counts.size());
  const std::string_view after = rest.substr(close + 1);
  if (after.starts_with('+') || (after.starts_with('?') && minimum_digits == counts.size())) {
    return 0;
  }
  // The work limit cannot see a scan that fails short of its minimum, so that is kept small.
  return minimum_digits >= 1 && minimum_digits <= 3 ? close + 1 : 0;
}

// Only Oniguruma nests and intersects classes.
size_t class_item_length(std::string_view rest) {
  return rest.starts_with('[') || rest.starts_with("&&") ? 0 : 1;
}

size_t class_opening_length(std::string_view rest) {
  const size_t length = rest.starts_with("[^") ? 2 : 1;
  return rest.substr(length).starts_with(']') ? length + 1 : length;
}

}  // namespace

std::optional<size_t> first_unportable_construct(std::string_view pattern) {
  bool in_class = false;
  for (size_t at = 0; at < pattern.size();) {
    const std::string_view rest = pattern.substr(at);
    size_t length = 1;
    if (rest[0] == '\\') {
      length = escape_length(rest);
    } else if (in_class) {
      length = class_item_length(rest);
      in_class = rest[0] != ']';
    } else if (rest[0] == '[') {
      length = class_opening_length(rest);
      in_class = true;
    } else if (rest[0] == '(') {
      length = group_length(rest);
    } else if (rest[0] == '{') {
      length = count_length(rest);
    }
    if (length == 0) return at;
    at += length;
  }
  return std::nullopt;
}

}  // namespace plumb

#include "generate/constraints/regex_syntax.h"

#include <fmt/core.h>

#include <charconv>

#include "base/strings.h"
#include "base/utf8.h"

namespace plumb {
namespace {

constexpr size_t most_pattern_bytes = 4096;
constexpr int most_group_depth = 32;
constexpr uint64_t most_pattern_repeats = 1 << 16;

class RegexParser {
 public:
  explicit RegexParser(std::string_view text) : rest_(text) {}

  Result<SchemaPattern> parse() {
    SchemaPattern pattern;
    const bool looks_ahead = rest_.starts_with("^(?=") || rest_.starts_with("^(?!");
    const auto at_start = [](Regex regex) {
      return Regex{.parts = {Regex{Regex::Kind::start}, std::move(regex)}};
    };
    if (looks_ahead) take("^");
    while (looks_ahead && (rest_.starts_with("(?=") || rest_.starts_with("(?!"))) {
      std::vector<Regex>& list = rest_[2] == '=' ? pattern.found : pattern.absent;
      rest_.remove_prefix(3);
      list.push_back(at_start(TRY(group(1))));
    }
    Regex main = TRY(choice(0));
    if (!rest_.empty()) return wrong("a ) that closes nothing");
    if (looks_ahead && main.parts.size() > 1) return wrong("a lookahead beside |");
    pattern.found.push_back(looks_ahead ? at_start(std::move(main)) : std::move(main));
    pattern.disputed = {{0x85, 0x85}, {0x180E, 0x180E}, {0x2028, 0x2029}, {0xFEFF, 0xFEFF}};
    // Elsewhere, $ also matches before a last newline, and \d and \w go beyond ASCII.
    if (!pattern.absent.empty()) pattern.disputed.emplace_back('\n', '\n');
    if (has_ascii_class_ && (has_negation_ || !pattern.absent.empty()))
      pattern.disputed.emplace_back(0x80, 0x10FFFF);
    pattern.disputed = normalized(std::move(pattern.disputed));
    return pattern;
  }

 private:
  static Finding wrong(std::string_view what) {
    return failure(Code::bad_request, fmt::format("has {}", what));
  }

  static CharacterSet single(char32_t character) { return {{character, character}}; }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  Result<char32_t> character() {
    if (rest_.empty()) return wrong("an unfinished class or escape");
    const Utf8Character next = first_character(rest_);
    if (!next.valid()) return wrong("invalid UTF-8");
    rest_.remove_prefix(next.bytes);
    return next.value;
  }

  Result<CharacterSet> by_code(size_t digits) {
    uint32_t code = 0;
    const char* const end = rest_.data() + std::min(digits, rest_.size());
    if (rest_.size() < digits || std::from_chars(rest_.data(), end, code, 16).ptr != end)
      return wrong("an escape without its hexadecimal digits");
    if (code >= 0xD800 && code <= 0xDFFF) return wrong("a surrogate");
    rest_.remove_prefix(digits);
    return single(code);
  }

  Result<CharacterSet> escape() {
    const char32_t letter = TRY(character());
    CharacterSet set;
    switch (letter) {
      case 'n': return single('\n');
      case 'r': return single('\r');
      case 't': return single('\t');
      case 'f': return single('\f');
      case 'v': return single('\v');
      case 'x': return by_code(2);
      case 'u': return by_code(4);
      case 'd':
      case 'D': set = {{'0', '9'}}; break;
      case 'w':
      case 'W': set = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}; break;
      case 's':
      case 'S':
        set = {{9, 13},          {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
               {0x2000, 0x200A}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
        break;
      default:
        if (!has_character({{'0', '9'}, {'A', 'Z'}, {'a', 'z'}}, letter)) return single(letter);
        return wrong(fmt::format("the escape \\{}", static_cast<char>(letter)));
    }
    has_ascii_class_ |= letter != 's' && letter != 'S';
    has_negation_ |= letter < 'a';
    return letter < 'a' ? complement(set) : set;
  }

  Result<CharacterSet> member() {
    if (take("\\")) return escape();
    return single(TRY(character()));
  }

  Result<CharacterSet> character_class() {
    const bool is_negated = take("^");
    has_negation_ |= is_negated;
    if (rest_.starts_with(']')) return wrong("a class that starts with ]");
    const auto is_single = [](const CharacterSet& set) { return set == single(set[0].first); };
    CharacterSet all;
    while (!take("]")) {
      CharacterSet next = TRY(member());
      if (is_single(next) && !rest_.starts_with("-]") && take("-")) {
        const CharacterSet last = TRY(member());
        if (!is_single(last) || last[0].first < next[0].first) return wrong("a bad range");
        next[0].second = last[0].first;
      }
      all.insert(all.end(), next.begin(), next.end());
    }
    all = normalized(std::move(all));
    return is_negated ? complement(all) : all;
  }

  Result<Regex> group(int depth) {
    if (depth > most_group_depth) return wrong("groups that are nested too deeply");
    Regex inner = TRY(choice(depth));
    if (!take(")")) return wrong("a ( that is not closed");
    return inner;
  }

  Result<Regex> atom(int depth) {
    using enum Regex::Kind;
    if (take("^")) return Regex{start};
    if (take("$")) return Regex{end};
    if (take("(?:")) return group(depth + 1);
    if (!rest_.starts_with("(?<=") && !rest_.starts_with("(?<!") && (take("(?<") || take("(?P<"))) {
      if (rest_.find('>') == std::string_view::npos) return wrong("an unfinished name");
      rest_.remove_prefix(rest_.find('>') + 1);
      return group(depth + 1);
    }
    if (take("(?")) return wrong("a flag, a lookbehind, or a lookahead that is not at the start");
    if (take("(")) return group(depth + 1);
    if (take("*") || take("+") || take("?") || take("{")) return wrong("a repeat of nothing");
    if (take(".")) return Regex{characters, complement({{'\n', '\n'}, {'\r', '\r'}})};
    CharacterSet set = TRY(take("[") ? character_class() : member());
    return Regex{characters, std::move(set)};
  }

  Result<Regex> repeat(int depth) {
    Regex regex{.kind = Regex::Kind::repeat, .most = Ebnf::unbounded};
    regex.parts.push_back(TRY(atom(depth)));
    if (take("+")) {
      regex.least = 1;
    } else if (take("?")) {
      regex.most = 1;
    } else if (take("{")) {
      const std::string_view counts = rest_.substr(0, rest_.find('}'));
      const size_t comma = counts.find(',');
      const std::string_view upper = comma == counts.npos ? counts : counts.substr(comma + 1);
      regex.least = parse_count(counts.substr(0, comma)).value_or(UINT64_MAX);
      const uint64_t most = upper.empty() ? regex.least : parse_count(upper).value_or(UINT64_MAX);
      rest_.remove_prefix(counts.size());
      if (!take("}") || most > most_pattern_repeats || regex.least > most)
        return wrong("a bad count of repeats");
      if (!upper.empty()) regex.most = most;
    } else if (!take("*")) {
      return std::move(regex.parts.front());
    }
    take("?");  // A lazy repeat matches the same texts.
    return regex;
  }

  Result<Regex> choice(int depth) {
    Regex regex{Regex::Kind::choice};
    do {
      Regex& sequence = regex.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')')
        sequence.parts.push_back(TRY(repeat(depth)));
    } while (take("|"));
    return regex;
  }

  std::string_view rest_;
  bool has_ascii_class_ = false;
  bool has_negation_ = false;
};

}  // namespace

Result<SchemaPattern> parse_schema_pattern(std::string_view pattern) {
  if (pattern.size() > most_pattern_bytes)
    return failure(Code::bad_request, fmt::format("has over {} bytes", most_pattern_bytes));
  return RegexParser(pattern).parse();
}

}  // namespace plumb

#include "generate/constraints/ebnf.h"

#include <fmt/core.h>

#include <algorithm>

namespace plumb {
namespace {

constexpr char32_t last_code_point = 0x10FFFF;

std::string class_members(const CharacterSet& set) {
  const auto spelled = [](uint32_t character) {
    return character > 0xFFFF ? fmt::format("\\U{:08x}", character)
                              : fmt::format("\\u{:04x}", character);
  };
  std::string text;
  for (const auto& [first, last] : set)
    text += first == last ? spelled(first) : spelled(first) + "-" + spelled(last);
  return text;
}

std::string rule_body(const std::vector<Ebnf::Term>& alternatives) {
  std::string body;
  for (const Ebnf::Term& each : alternatives) {
    if (!body.empty()) body += " | ";
    body += each.text.empty() ? "\"\"" : each.text;
  }
  return body;
}

}  // namespace

CharacterSet normalized(CharacterSet ranges) {
  std::ranges::sort(ranges);
  CharacterSet set;
  for (const auto& range : ranges) {
    if (set.empty() || range.first > set.back().second + 1) {
      set.push_back(range);
    } else {
      set.back().second = std::max(set.back().second, range.second);
    }
  }
  return set;
}

CharacterSet complement(const CharacterSet& set) {
  CharacterSet others;
  char32_t next = 0;
  for (const auto& [first, last] : set) {
    if (first > next) others.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= last_code_point) others.emplace_back(next, last_code_point);
  return others;
}

CharacterSet without(const CharacterSet& set, const CharacterSet& unwanted) {
  CharacterSet others = complement(set);
  others.insert(others.end(), unwanted.begin(), unwanted.end());
  return complement(normalized(std::move(others)));
}

bool has_character(const CharacterSet& set, char32_t character) {
  const auto range =
      std::ranges::lower_bound(set, character, {}, &CharacterSet::value_type::second);
  return range != set.end() && range->first <= character;
}

Ebnf::Term Ebnf::Term::operator+(const Term& next) const {
  Term both = *this;
  both.text += text.empty() || next.text.empty() ? next.text : " " + next.text;
  both.needs.insert(both.needs.end(), next.needs.begin(), next.needs.end());
  return both;
}

Ebnf::Term Ebnf::literal(std::string_view utf8) {
  if (utf8.empty()) return {};
  std::string text = "\"";
  for (const char byte : utf8) {
    const auto code = static_cast<uint8_t>(byte);
    if (byte == '"' || byte == '\\') text += '\\';
    text += code < 0x20 ? fmt::format("\\u{:04x}", code) : std::string(1, byte);
  }
  return {text + "\""};
}

Ebnf::Term Ebnf::one_of(const CharacterSet& set) { return {"[" + class_members(set) + "]"}; }

Ebnf::Term Ebnf::none_of(const CharacterSet& set) { return {"[^" + class_members(set) + "]"}; }

Ebnf::Term Ebnf::choice(const std::vector<Term>& alternatives) {
  const auto [known, is_new] = by_body_.try_emplace(rule_body(alternatives));
  if (is_new) {
    known->second = declare();
    define(known->second, alternatives);
  }
  return known->second;
}

Ebnf::Term Ebnf::repeated(const Term& term, uint64_t least, uint64_t most) {
  if (most == 0) return {};
  const bool is_class = term.text.starts_with('[') && term.text.find(' ') == std::string::npos;
  Term repeat = is_class ? term : choice({term});
  if (least == 0) repeat.needs.clear();
  if (most == unbounded) {
    repeat.text += least == 0 ? "*" : fmt::format("{{{},}}", least);
  } else {
    repeat.text += fmt::format("{{{},{}}}", least, most);
  }
  // XGrammar makes a rule for each of up to 128 repeats.
  if (by_body_.try_emplace("repeat " + repeat.text).second)
    size_ += 24 * std::min<uint64_t>(most == unbounded ? least : most, 128);
  return repeat;
}

Ebnf::Term Ebnf::declare() {
  rules_.emplace_back();
  return {fmt::format("r{}", rules_.size() - 1), {rules_.size() - 1}};
}

void Ebnf::define(const Term& declared, const std::vector<Term>& alternatives) {
  rules_[declared.needs.front()] = alternatives;
  size_ += 12;
  for (const Term& each : alternatives) size_ += each.text.size() + 3;
}

bool Ebnf::every_rule_can_end() const {
  std::vector<std::vector<std::pair<size_t, size_t>>> users(rules_.size());
  std::vector<std::vector<size_t>> lacking(rules_.size());  // By alternative.
  std::vector<size_t> found;
  for (size_t rule = 0; rule < rules_.size(); ++rule) {
    for (const Term& each : rules_[rule]) {
      for (const size_t need : each.needs) users[need].emplace_back(rule, lacking[rule].size());
      lacking[rule].push_back(each.needs.size());
      if (each.needs.empty()) found.push_back(rule);
    }
  }
  std::vector<bool> can_end(rules_.size());
  for (size_t i = 0; i < found.size(); ++i) {
    if (can_end[found[i]]) continue;
    can_end[found[i]] = true;
    for (const auto& [rule, alternative] : users[found[i]]) {
      if (--lacking[rule][alternative] == 0) found.push_back(rule);
    }
  }
  return std::ranges::count(can_end, false) == 0;
}

std::string Ebnf::text(const Term& root) const {
  std::string text = "root ::= " + rule_body({root}) + "\n";
  for (size_t rule = 0; rule < rules_.size(); ++rule)
    text += fmt::format("r{} ::= {}\n", rule, rule_body(rules_[rule]));
  return text;
}

}  // namespace plumb

#include "generate/constraints/value_syntax.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "chat/tools/syntax.h"

namespace plumb {
namespace {

constexpr uint64_t most_indentation = 32;
constexpr std::string_view gemma_quote = "<|\"|>";

Ebnf::Term verbatim(std::string_view text) { return Ebnf::literal(text); }

CharacterSet escaped_in_json() { return {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}; }

// Every marker starts with the one character.
CharacterSet unsafe_in_raw_text() { return {{0, 0x1F}, {'<', '<'}}; }

// What a pair's pattern has before its key, before its value, and after that.
std::array<std::string, 3> parts_of_pair(std::string_view pattern) {
  if (pattern.empty()) return {};
  if (pattern.ends_with('\n')) pattern.remove_suffix(1);
  const size_t key = pattern.find("$key");
  const size_t value = pattern.find("$value");
  return {std::string(pattern.substr(0, key)),
          std::string(pattern.substr(key + 4, value - key - 4)),
          std::string(pattern.substr(value + 6))};
}

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  for (; !text.empty(); text.remove_prefix(first_character(text).bytes))
    characters += first_character(text).value;
  return characters;
}

}  // namespace

std::optional<ValueStyle> value_style(std::string_view name) {
  if (name == "json") return ValueStyle();
  const auto rows = tool_syntaxes();
  const auto row = std::ranges::find(rows, name, &ToolSyntax::family);
  if (row == rows.end()) return std::nullopt;
  if (row->text_pair.empty() && row->json_pair.empty()) return ValueStyle();
  const auto text = parts_of_pair(row->text_pair);
  const auto other = row->json_pair.empty() ? text : parts_of_pair(row->json_pair);
  return ValueStyle{true,
                    other[0],
                    text[1],
                    text[2],
                    other[1],
                    other[2],
                    std::string(row->between_pairs.substr(0, 1)),
                    text[2] == gemma_quote};
}

ValuePlace ValueSyntax::outermost() const {
  return style_.has_pairs ? ValuePlace::arguments : ValuePlace::nested;
}

bool ValueSyntax::has_bare_keys(ValuePlace of_object) const {
  return style_.is_gemma || of_object == ValuePlace::arguments;
}

// With the model's control tokens. A line end next to a value is always written, since the reader
// drops one.
Ebnf::Term ValueSyntax::markup(std::string_view text, bool has_optional_lines) const {
  Term all;
  std::string plain;
  const auto append = [&](const Term& term) {
    if (!plain.empty()) all = all + verbatim(std::exchange(plain, {}));
    all = all + term;
  };
  while (!text.empty()) {
    size_t size = control_tokens_ ? text.size() : 0;
    while (size != 0 && !control_tokens_(text.substr(0, size))) --size;
    if (size != 0) {
      append({fmt::format("Token({})", control_tokens_(text.substr(0, size)).value_or(0))});
    } else if (has_optional_lines && text.front() == '\n' && text.size() > 1) {
      append({R"([\n]?)"});
    } else {
      plain += text.front();
    }
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  append({});
  return all;
}

ValueSyntax::Quotes ValueSyntax::quotes(ValuePlace place) const {
  if (place != ValuePlace::parameter) {
    if (!style_.is_gemma) return {verbatim("\""), verbatim("\"")};
    return {markup(gemma_quote), markup(gemma_quote), std::string(gemma_quote)};
  }
  if (style_.text_close.empty()) return {markup(style_.other_open + '"'), verbatim("\"")};
  return {markup(style_.text_open, true), markup(style_.text_close),
          std::string(trimmed(style_.text_close))};
}

ValueSyntax::Brackets ValueSyntax::brackets(std::string_view open, std::string_view close) {
  // Bounded, or a model that the grammar holds back would write nothing else.
  const Term indentation = ebnf_.repeated({R"([ \t])"}, 0, most_indentation);
  const Term space =
      style_.is_gemma ? Term() : ebnf_.choice({{}, verbatim(" "), verbatim("\n") + indentation});
  return {verbatim(open) + space, verbatim(",") + space, space + verbatim(close),
          verbatim(open) + space + verbatim(close)};
}

ValueSyntax::Brackets ValueSyntax::array() { return brackets("[", "]"); }

ValueSyntax::Brackets ValueSyntax::object(ValuePlace place) {
  if (place != ValuePlace::arguments) return brackets("{", "}");
  if (!style_.separator.empty()) return {{}, verbatim(style_.separator) + Term{"[ ]?"}, {}, {}};
  const Term newline = ebnf_.repeated(verbatim("\n"), 0, 1);
  return {{}, newline, newline, {}};
}

Ebnf::Term ValueSyntax::key_of(const Term& name, ValuePlace of_object) {
  if (of_object == ValuePlace::arguments) return markup(style_.key_open) + name;
  return name + verbatim(":") + (style_.is_gemma ? Term() : Term{"[ ]?"});
}

std::string_view ValueSyntax::unsafe_in_keys() const {
  return style_.key_open.empty() ? "<>\"'\n{}[]():=," : "<>\"\n";
}

std::optional<Ebnf::Term> ValueSyntax::key(std::string_view name, ValuePlace of_object) {
  if (!has_bare_keys(of_object)) return key_of(verbatim(to_json_text(name)), of_object);

  if (name.empty() || name != trimmed(name) ||
      name.find_first_of(unsafe_in_keys()) != std::string_view::npos)
    return std::nullopt;
  return key_of(verbatim(name), of_object);
}

Ebnf::Term ValueSyntax::any_key(ValuePlace of_object) {
  if (!has_bare_keys(of_object)) return key_of(text(TextLength(), ValuePlace::nested), of_object);
  CharacterSet unsafe = {{0, ' '}};
  for (const char each : unsafe_in_keys()) unsafe.emplace_back(each, each);
  return key_of(ebnf_.repeated(Ebnf::none_of(normalized(unsafe)), 1, Ebnf::unbounded), of_object);
}

Ebnf::Term ValueSyntax::non_string(const Term& value, ValuePlace place) {
  if (place != ValuePlace::parameter) return value;
  return markup(style_.other_open, true) + value + markup(style_.other_close);
}

std::optional<Ebnf::Term> ValueSyntax::gemma_literal(const Json& value) {
  if (!value.is_array() && !value.is_object()) return verbatim(to_json_text(value));
  Term all;
  const auto append = [&](const std::optional<Term>& before, const Json& inner) {
    const std::optional<Term> own = literal(inner, ValuePlace::nested);
    if (before && own)
      all = ebnf_.choice({all + verbatim(all.text.empty() ? "" : ",") + *before + *own});
    return before && own;
  };
  for (const Json& item : value.items()) {
    if (!append(Term(), item)) return std::nullopt;
  }
  for (const auto& [name, member] : value.members()) {
    if (!append(key(name, ValuePlace::nested), member)) return std::nullopt;
  }
  return verbatim(value.is_array() ? "[" : "{") + all + verbatim(value.is_array() ? "]" : "}");
}

std::optional<Ebnf::Term> ValueSyntax::literal(const Json& value, ValuePlace place) {
  const Quotes around = quotes(place);
  if (value.text() && !around.marker.empty()) {
    if (value.text()->find(around.marker) != std::string_view::npos) return std::nullopt;
    return around.open + verbatim(*value.text()) + around.close;
  }
  const std::optional<Term> term =
      style_.is_gemma ? gemma_literal(value) : verbatim(to_json_text(value));
  return term ? std::optional(non_string(*term, place)) : std::nullopt;
}

// A surrogate comes only in a pair.
Ebnf::Term ValueSyntax::escape() {
  const std::string hex = " [0-9a-fA-F]";
  return ebnf_.choice(
      {{R"(["\\/bfnrt])"},
       {R"("u" [0-9a-cefA-CEF])" + hex + hex + hex},
       {R"("u" [dD] [0-7])" + hex + hex},
       {R"("u" [dD] [89abAB])" + hex + hex + R"( "\\u" [dD] [c-fC-F])" + hex + hex}});
}

// Within a parameter, "</" could begin its end, and can be written "<\/".
Ebnf::Term ValueSyntax::rest_of_json_string() {
  if (json_string_) return *json_string_;
  const Term rest = *(json_string_ = ebnf_.declare());
  const auto alternatives = [&](char32_t also_unsafe) {
    CharacterSet unsafe = escaped_in_json();
    unsafe.emplace_back(also_unsafe, also_unsafe);
    if (style_.has_pairs) unsafe.emplace_back('<', '<');
    return std::vector{verbatim("\""), Ebnf::none_of(normalized(unsafe)) + rest,
                       verbatim("\\") + escape() + rest};
  };
  std::vector<Term> usual = alternatives('"');
  if (style_.has_pairs) {
    const Term after_angle = ebnf_.declare();
    std::vector<Term> guarded = alternatives('/');
    guarded.push_back(usual.emplace_back(verbatim("<") + after_angle));
    ebnf_.define(after_angle, guarded);
  }
  ebnf_.define(rest, usual);
  return rest;
}

// A rule for each part of the marker that the text may end in.
Ebnf::Term ValueSyntax::rest_of_raw_string(ValuePlace place, bool may_be_empty) {
  const Quotes around = quotes(place);
  const std::u32string marker = characters_of(around.marker);
  const auto characters_after = [&](size_t matched) {
    const std::vector<Term>& rests = *raw_string_;
    const CharacterSet next = {{marker[matched], marker[matched]}};
    std::vector<Term> alternatives = {Ebnf::none_of(normalized({{'<', '<'}, next[0]})) + rests[0],
                                      verbatim("<") + rests[1]};
    if (matched != 0 && matched + 1 < marker.size())
      alternatives.push_back(Ebnf::one_of(next) + rests[matched + 1]);
    return alternatives;
  };
  if (!raw_string_) {
    for (Term& rest : raw_string_.emplace(marker.size())) rest = ebnf_.declare();
    for (size_t matched = 0; matched < marker.size(); ++matched) {
      std::vector<Term> alternatives = characters_after(matched);
      alternatives.push_back(around.close);
      ebnf_.define((*raw_string_)[matched], alternatives);
    }
  }
  return may_be_empty ? raw_string_->front() : ebnf_.choice(characters_after(0));
}

// Counting only characters that stand for themselves takes XGrammar's fast path.
Ebnf::Term ValueSyntax::text(TextLength length, ValuePlace place) {
  const Quotes around = quotes(place);
  const bool is_raw = !around.marker.empty();
  const bool is_open = length.most == Ebnf::unbounded;
  if (is_open && is_raw && length.least <= 1)
    return around.open + rest_of_raw_string(place, length.least == 0);
  if (is_open && length.least == 0) return around.open + rest_of_json_string();
  CharacterSet unsafe = is_raw ? unsafe_in_raw_text() : escaped_in_json();
  if (style_.has_pairs) unsafe.emplace_back('<', '<');
  const Term counted = ebnf_.repeated(Ebnf::none_of(normalized(unsafe)), length.least, length.most);
  std::vector<Term> alternatives = {counted + around.close};
  if (is_open && !is_raw)
    alternatives.push_back(counted + verbatim("\\") + escape() + rest_of_json_string());
  return around.open + ebnf_.choice(alternatives);
}

CharacterSet ValueSyntax::alphabet(ValuePlace place) const {
  CharacterSet all = {{'\t', '\n'}, {0x20, 0xD7FF}, {0xE000, 0x10FFFF}};
  if (!style_.has_pairs) return all;
  return without(all,
                 quotes(place).marker.empty() ? CharacterSet{{'<', '<'}} : unsafe_in_raw_text());
}

Ebnf::Term ValueSyntax::text(const TextAutomaton& automaton, ValuePlace place) {
  const Quotes around = quotes(place);
  const CharacterSet escaped = around.marker.empty() ? escaped_in_json() : CharacterSet();
  std::vector<Term> rests(automaton.size());
  for (Term& rest : rests) rest = ebnf_.declare();
  for (size_t i = 0; i < automaton.size(); ++i) {
    std::vector<Term> alternatives;
    if (automaton[i].may_end) alternatives.push_back(around.close);
    for (const auto& [next, set] : automaton[i].next) {
      if (const CharacterSet plain = without(set, escaped); !plain.empty())
        alternatives.push_back(Ebnf::one_of(plain) + rests[next]);
      for (const auto& [character, spelled] :
           {std::pair(U'"', "\\\""), {U'\\', "\\\\"}, {U'\n', "\\n"}, {U'\t', "\\t"}}) {
        if (has_character(set, character) && has_character(escaped, character))
          alternatives.push_back(verbatim(spelled) + rests[next]);
      }
    }
    ebnf_.define(rests[i], alternatives);
  }
  return around.open + rests[0];
}

}  // namespace plumb

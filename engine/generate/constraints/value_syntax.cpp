#include "generate/constraints/value_syntax.h"

#include <fmt/core.h>

#include "base/json_text.h"

namespace plumb {
namespace {

constexpr uint64_t most_indentation = 32;
constexpr std::string_view gemma_quote = "<|\"|>";
constexpr std::string_view deepseek_mark = "｜DSML｜";

Ebnf::Term verbatim(std::string_view text) { return Ebnf::literal(text); }

CharacterSet escaped_in_json() { return {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}; }

// Every marker starts with the one character.
CharacterSet unsafe_in_raw_text() { return {{0, 0x1F}, {'<', '<'}}; }

}  // namespace

std::optional<ValueStyle> value_style(std::string_view name) {
  constexpr std::string_view names[] = {"json", "qwen_xml", "glm_xml", "deepseek_xml", "gemma"};
  for (size_t i = 0; i < std::size(names); ++i) {
    if (names[i] == name) return static_cast<ValueStyle>(i);
  }
  return std::nullopt;
}

ValuePlace ValueSyntax::outermost() const {
  const bool is_xml = style_ != ValueStyle::json && style_ != ValueStyle::gemma;
  return is_xml ? ValuePlace::arguments : ValuePlace::nested;
}

bool ValueSyntax::has_bare_keys(ValuePlace of_object) const {
  return style_ == ValueStyle::gemma || of_object == ValuePlace::arguments;
}

Ebnf::Term ValueSyntax::special(std::string_view name) const {
  const std::optional<TokenId> id = control_tokens_ ? control_tokens_(name) : std::nullopt;
  return id ? Term{fmt::format("Token({})", *id)} : verbatim(name);
}

ValueSyntax::Quotes ValueSyntax::quotes(ValuePlace place) const {
  if (style_ == ValueStyle::gemma) return {special(gemma_quote), special(gemma_quote), gemma_quote};
  if (place != ValuePlace::parameter) return {verbatim("\""), verbatim("\"")};
  if (style_ == ValueStyle::qwen_xml)
    return {verbatim("\n"), verbatim("\n</parameter>"), "</parameter>"};
  if (style_ == ValueStyle::glm_xml)
    return {special("<arg_value>"), special("</arg_value>"), "</arg_value>"};
  return {verbatim(" string=\"true\">"),
          verbatim("</") + special(deepseek_mark) + verbatim("parameter>"), "</｜DSML｜"};
}

ValueSyntax::Brackets ValueSyntax::brackets(std::string_view open, std::string_view close) {
  // Bounded, or a model that the grammar holds back would write nothing else.
  const Term indentation = ebnf_.repeated({R"([ \t])"}, 0, most_indentation);
  const Term space = style_ == ValueStyle::gemma
                         ? Term()
                         : ebnf_.choice({{}, verbatim(" "), verbatim("\n") + indentation});
  return {verbatim(open) + space, verbatim(",") + space, space + verbatim(close),
          verbatim(open) + space + verbatim(close)};
}

ValueSyntax::Brackets ValueSyntax::array() { return brackets("[", "]"); }

ValueSyntax::Brackets ValueSyntax::object(ValuePlace place) {
  if (place != ValuePlace::arguments) return brackets("{", "}");
  const Term newline = ebnf_.repeated(verbatim("\n"), 0, 1);
  return {newline, newline, newline, newline};
}

Ebnf::Term ValueSyntax::key_of(const Term& name, ValuePlace of_object) {
  if (style_ == ValueStyle::gemma) return name + verbatim(":");
  if (of_object != ValuePlace::arguments) return name + verbatim(":") + Term{"[ ]?"};
  if (style_ == ValueStyle::qwen_xml) return verbatim("<parameter=") + name + verbatim(">");
  if (style_ == ValueStyle::glm_xml)
    return special("<arg_key>") + name + special("</arg_key>") + Term{R"([\n]?)"};
  return verbatim("<") + special(deepseek_mark) + verbatim("parameter name=\"") + name +
         verbatim("\"");
}

std::optional<Ebnf::Term> ValueSyntax::key(std::string_view name, ValuePlace of_object) {
  if (!has_bare_keys(of_object)) return key_of(verbatim(to_json_text(name)), of_object);
  const char* const unsafe = style_ == ValueStyle::gemma ? "<>\"\n{}[]:," : "<>\"\n";
  if (name.empty() || name.find_first_of(unsafe) != std::string_view::npos) return std::nullopt;
  return key_of(verbatim(name), of_object);
}

Ebnf::Term ValueSyntax::any_key(ValuePlace of_object) {
  return key_of(has_bare_keys(of_object) ? ebnf_.choice({{"[A-Za-z_] [A-Za-z0-9_]*"}})
                                         : text(TextLength(), ValuePlace::nested),
                of_object);
}

Ebnf::Term ValueSyntax::non_string(const Term& value, ValuePlace place) {
  if (place != ValuePlace::parameter) return value;
  const Quotes around = quotes(place);
  const bool says_type = style_ == ValueStyle::deepseek_xml;
  return (says_type ? verbatim(" string=\"false\">") : around.open) + value + around.close;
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
  if (style_ == ValueStyle::gemma) return gemma_literal(value);
  return non_string(verbatim(to_json_text(value)), place);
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
    if (style_ != ValueStyle::json) unsafe.emplace_back('<', '<');
    return std::vector{verbatim("\""), Ebnf::none_of(normalized(unsafe)) + rest,
                       verbatim("\\") + escape() + rest};
  };
  std::vector<Term> usual = alternatives('"');
  if (style_ != ValueStyle::json) {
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
  // DeepSeek's is cut after its first character beyond ASCII, which is no loss.
  const std::u32string marker = style_ == ValueStyle::deepseek_xml
                                    ? U"</｜"
                                    : std::u32string(around.marker.begin(), around.marker.end());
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
  if (style_ != ValueStyle::json) unsafe.emplace_back('<', '<');
  const Term counted = ebnf_.repeated(Ebnf::none_of(normalized(unsafe)), length.least, length.most);
  std::vector<Term> alternatives = {counted + around.close};
  if (is_open && !is_raw)
    alternatives.push_back(counted + verbatim("\\") + escape() + rest_of_json_string());
  return around.open + ebnf_.choice(alternatives);
}

CharacterSet ValueSyntax::alphabet(ValuePlace place) const {
  CharacterSet all = {{'\t', '\n'}, {0x20, 0xD7FF}, {0xE000, 0x10FFFF}};
  if (style_ == ValueStyle::json) return all;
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

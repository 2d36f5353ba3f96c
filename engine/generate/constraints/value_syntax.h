#pragma once

#include <functional>
#include <optional>

#include "base/token_id.h"
#include "generate/constraints/text_automaton.h"

namespace plumb {

// What a family writes around the key and the value of each argument of a tool call.
struct ValueStyle {
  bool has_pairs = false;  // Otherwise all is JSON.
  std::string key_open = {};
  std::string text_open = {};
  std::string text_close = {};  // Empty if strings are JSON's.
  std::string other_open = {};
  std::string other_close = {};
  std::string separator = {};
  bool is_gemma = false;  // Which writes nested keys and strings in that way too.
};

// `name` is json, or the family of a syntax of tool calls.
std::optional<ValueStyle> value_style(std::string_view name);

// In a style with pairs, the arguments are a list of parameters.
enum class ValuePlace : uint8_t { arguments, parameter, nested };

// The control token of this name, if the model has one.
using ControlTokens = std::function<std::optional<TokenId>(std::string_view name)>;

// The punctuation and the strings of a style.
class ValueSyntax {
 public:
  using Term = Ebnf::Term;

  struct Brackets {
    Term open;
    Term separator;
    Term close;
    Term empty;
  };

  ValueSyntax(Ebnf& ebnf, ValueStyle style, const ControlTokens& control_tokens)
      : ebnf_(ebnf), style_(std::move(style)), control_tokens_(control_tokens) {}

  ValuePlace outermost() const;
  bool sorts_keys() const { return style_.is_gemma; }
  bool has_bare_keys(ValuePlace of_object) const;

  Brackets array();
  Brackets object(ValuePlace place);

  // What comes before a property's value. Nothing if the style cannot spell that name.
  std::optional<Term> key(std::string_view name, ValuePlace of_object);
  Term any_key(ValuePlace of_object);
  Term key_of(const Term& name, ValuePlace of_object);

  Term non_string(const Term& value, ValuePlace place);
  std::optional<Term> literal(const Json& value, ValuePlace place);
  Term text(TextLength length, ValuePlace place);
  CharacterSet alphabet(ValuePlace place) const;  // For an automaton.
  Term text(const TextAutomaton& automaton, ValuePlace place);

 private:
  // A string has no escapes if it has a marker, which it then cannot hold.
  struct Quotes {
    Term open;
    Term close;
    std::string marker = {};
  };

  Term markup(std::string_view text, bool has_optional_lines = false) const;
  std::string_view unsafe_in_keys() const;
  Quotes quotes(ValuePlace place) const;
  Brackets brackets(std::string_view open, std::string_view close);
  Term escape();
  Term rest_of_json_string();
  Term rest_of_raw_string(ValuePlace place, bool may_be_empty);
  std::optional<Term> gemma_literal(const Json& value);

  Ebnf& ebnf_;
  ValueStyle style_;
  const ControlTokens& control_tokens_;
  std::optional<Term> json_string_;
  std::optional<std::vector<Term>> raw_string_;
};

}  // namespace plumb

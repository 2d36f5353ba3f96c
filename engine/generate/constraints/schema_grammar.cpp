#include "generate/constraints/schema_grammar.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/strings.h"
#include "generate/constraints/schema_reader.h"
#include "generate/constraints/string_formats.h"

namespace plumb {
namespace {

class SchemaTranslator {
 public:
  SchemaTranslator(const Json& schema, ValueStyle style, const ControlTokens& control_tokens)
      : reader_(schema), syntax_(ebnf_, style, control_tokens) {}

  Result<SchemaGrammar> translate() {
    const Value root = TRY(value(TRY(reader_.root()), syntax_.outermost()));
    if (!root) return last_obstacle_.refusal("leaves no value that a reply could have");
    if (!ebnf_.every_rule_can_end())
      return Keyword{&whole_, "$ref"}.refusal("asks for a value that holds itself without end");
    TRY(check_size({}));
    return SchemaGrammar{ebnf_.text(*root), ebnf_.size()};
  }

 private:
  using Term = Ebnf::Term;
  using Value = std::optional<Term>;  // Nothing if no value fits.

  struct Translation {
    Value term;  // While it is under way, a rule is declared here if it is needed.
    bool is_done = false;
  };

  struct Member {
    Term term;
    bool is_required = false;
  };

  // The first of these keywords that `all` has, for a finding.
  Keyword blamed(const Conjunction& all, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      if (const auto found = reader_.keywords(all, name); !found.empty()) return found[0];
    }
    return {all.parts.empty() ? &whole_ : all.parts[0], "schema"};
  }

  Value none(const Keyword& obstacle) {
    last_obstacle_ = obstacle;
    return std::nullopt;
  }

  Value any_of(const std::vector<Term>& alternatives) {
    return alternatives.empty() ? Value() : ebnf_.choice(alternatives);
  }

  Status check_size(const Conjunction& all) {
    if (depth_ > most_schema_depth)
      return blamed(all, {}).refusal(fmt::format("is nested over {} deep", most_schema_depth));
    if (ebnf_.size() <= most_grammar_bytes && reader_.steps() >= 0) return {};
    return blamed(all, {}).refusal("is too complex");
  }

  Result<Value> value(const Conjunction& all, ValuePlace place) {
    if (all.impossible) return none(*all.impossible);
    TRY(check_size(all));
    std::set<const Json*> key;
    for (const Subschema* part : all.parts) key.insert(part->json);
    for (const Keyword& each : all.unions) key.insert(each.value);
    reader_.steps() -= 20 * (std::ssize(key) + 5);
    const auto [known, is_new] = translations_.try_emplace({place, std::move(key)});
    Translation& translation = known->second;
    if (!is_new) {
      if (!translation.is_done && !translation.term) translation.term = ebnf_.declare();
      return translation.term;
    }
    ++depth_;
    const Value term = TRY(all.unions.empty() ? plain_value(all, place) : union_value(all, place));
    --depth_;
    if (translation.term && term) ebnf_.define(*translation.term, {*term});
    translation = {term, true};
    return translation.term;
  }

  Result<Value> union_value(const Conjunction& all, ValuePlace place) {
    const Keyword& keyword = all.unions.back();
    const std::vector<Conjunction> branches = TRY(reader_.branches(all));
    std::vector<Term> alternatives;
    last_obstacle_ = keyword;
    for (const Conjunction& branch : branches) {
      if (const Value term = TRY(value(branch, place))) alternatives.push_back(*term);
      for (size_t i = 0; keyword.name == "oneOf" && i < branches.size(); ++i) {
        if (&branches[i] != &branch && !TRY(reader_.excludes(branch, branches[i])))
          return keyword.refusal("has branches that one value might both fit; use anyOf");
      }
    }
    return any_of(alternatives);
  }

  Result<Value> plain_value(const Conjunction& all, ValuePlace place) {
    const auto literals = TRY(reader_.literals(all));
    const unsigned types = reader_.likely_types(all);
    last_obstacle_ = blamed(all, {"const", "enum", "type"});
    if (place == ValuePlace::arguments) {
      if (literals) return last_obstacle_.refusal("cannot be enforced on all arguments at once");
      return (types & object_type) != 0 ? object(all, place) : Result<Value>(Value());
    }
    std::vector<Term> alternatives;
    if (literals) {
      for (const Json* each : *literals) {
        if (const Value term = syntax_.literal(*each, place)) alternatives.push_back(*term);
      }
      return any_of(alternatives);
    }
    const auto add = [&](const Value& term) {
      if (term) alternatives.push_back(syntax_.non_string(*term, place));
    };
    if ((types & null_type) != 0) add(Ebnf::literal("null"));
    if ((types & boolean_type) != 0) add(any_of({Ebnf::literal("true"), Ebnf::literal("false")}));
    if ((types & integer_type) != 0) add(TRY(number(all)));
    if ((types & array_type) != 0) add(TRY(array(all)));
    if ((types & object_type) != 0) add(TRY(object(all, ValuePlace::nested)));
    if ((types & string_type) != 0) {
      if (const Value term = TRY(string(all, place))) alternatives.push_back(*term);
    }
    return any_of(alternatives);
  }

  Result<Value> number(const Conjunction& all) {
    const NumberRange range = reader_.number_range(all);
    uint64_t factor = 0;
    for (const Keyword& each : reader_.keywords(all, "multipleOf")) {
      factor =
          std::lcm(std::max<uint64_t>(factor, 1), static_cast<uint64_t>(*each.value->number()));
      if (factor > 1'000'000'000) return each.refusal("is too large");
    }
    if (factor > 1) {
      if (Value term = multiples_grammar(ebnf_, range, factor)) return term;
      return blamed(all, {"multipleOf"}).refusal("cannot be enforced within these bounds");
    }
    reader_.steps() -= 2000;
    Value term = number_grammar(ebnf_, {range.least, range.most, range.is_whole || factor == 1});
    if (term) return term;
    return none(blamed(all, {"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"}));
  }

  // `patterns` are the keywords that have one, each with its text.
  Result<Value> string(const Conjunction& all, ValuePlace place,
                       std::vector<std::pair<Keyword, std::string>> patterns = {}) {
    TextLength length = reader_.counts(all, "minLength", "maxLength");
    for (const Keyword& each : reader_.keywords(all, "pattern"))
      patterns.emplace_back(each, *each.value->text());
    for (const Keyword& each : reader_.keywords(all, "format")) {
      if (each.value->text() == "regex") return each.refusal("cannot be enforced");
      if (const std::optional<StringFormat> format = string_format(*each.value->text())) {
        patterns.emplace_back(each, format->pattern);
        length.most = std::min(length.most, format->most_length);
      }
    }
    if (length.least > length.most) return none(blamed(all, {"minLength"}));
    if (patterns.empty()) return syntax_.text(length, place);

    std::string key = fmt::format("{} {} {}", static_cast<int>(place), length.least, length.most);
    std::vector<SchemaPattern> parsed;
    for (const auto& [keyword, text] : patterns) {
      if ((reader_.steps() -= 20 * std::ssize(text)) < 0) return keyword.refusal("is too complex");
      Result<SchemaPattern> pattern = parse_schema_pattern(text);
      if (!pattern.ok()) return keyword.refusal(pattern.finding().message);
      parsed.push_back(pattern.take());
      key += fmt::format(" {}:{}", text.size(), text);
    }
    if (const auto known = strings_.find(key); known != strings_.end()) return known->second;
    const auto automaton = text_automaton(parsed, syntax_.alphabet(place), length, reader_.steps());
    if (!automaton) return patterns[0].first.refusal("is too complex");
    if (automaton->empty()) return none(patterns[0].first);
    return strings_[key] = syntax_.text(*automaton, place);
  }

  Result<Value> array(const Conjunction& all) {
    TextLength count = reader_.counts(all, "minItems", "maxItems");
    // The last of them stands for all further items.
    std::vector<Term> items;
    const size_t tuple = reader_.tuple_size(all);
    while (items.size() <= tuple && items.size() < count.most) {
      const Value item = TRY(value(TRY(reader_.item(all, items.size())), ValuePlace::nested));
      if (item) {
        items.push_back(*item);
      } else {
        count.most = items.size();
      }
    }
    for (const Keyword& each : reader_.keywords(all, "uniqueItems")) {
      if (each.value->boolean() == true && count.most > 1)
        return each.refusal("cannot be enforced");
    }
    if (count.least > count.most) return none(blamed(all, {"minItems"}));
    return list(syntax_.array(), items, count);
  }

  Term list(const ValueSyntax::Brackets& brackets, const std::vector<Term>& items,
            TextLength count) {
    if (items.empty()) return brackets.empty;
    const uint64_t listed = items.size();
    Term rest = ebnf_.repeated(brackets.separator + items.back(),
                               count.least - std::min(count.least, listed),
                               count.most == Ebnf::unbounded ? count.most : count.most - listed) +
                brackets.close;
    for (size_t i = items.size() - 1; i != 0; --i) {
      std::vector<Term> alternatives = {brackets.separator + items[i] + rest};
      if (i >= count.least) alternatives.push_back(brackets.close);
      rest = ebnf_.choice(alternatives);
    }
    std::vector<Term> alternatives = {brackets.open + items[0] + rest};
    if (count.least == 0) alternatives.push_back(brackets.empty);
    return ebnf_.choice(alternatives);
  }

  static ValuePlace place_within(ValuePlace of_object) {
    return of_object == ValuePlace::arguments ? ValuePlace::parameter : ValuePlace::nested;
  }

  Result<Value> object(const Conjunction& all, ValuePlace place) {
    const bool is_closed = reader_.is_closed(all);
    std::vector<std::pair<Keyword, std::string>> patterns;
    for (const Keyword& each : reader_.keywords(all, "patternProperties")) {
      if (is_closed || !patterns.empty() || each.value->members().size() != 1)
        return each.refusal("can be enforced only with one pattern, and no named properties");
      patterns.emplace_back(each, each.value->members()[0].first);
    }
    return is_closed ? record(all, place) : map(all, place, patterns);
  }

  Result<Value> map_key(const Conjunction& all, ValuePlace place,
                        const std::vector<std::pair<Keyword, std::string>>& patterns) {
    const Conjunction names = TRY(reader_.property_names(all));
    if (names.impossible || (reader_.types(names) & string_type) == 0) return Value();
    if (const auto literals = TRY(reader_.literals(names))) {
      if (!patterns.empty()) return patterns[0].first.refusal("cannot be enforced on fixed names");
      std::vector<Term> keys;
      for (const Json* name : *literals) {
        if (const Value key = name->text() ? syntax_.key(*name->text(), place) : Value())
          keys.push_back(*key);
      }
      return any_of(keys);
    }
    if (patterns.empty() &&
        blamed(names, {"pattern", "format", "minLength", "maxLength"}).value == nullptr)
      return syntax_.any_key(place);
    if (syntax_.has_bare_keys(place)) {
      return blamed(all, {"patternProperties", "propertyNames"})
          .refusal("cannot be enforced in this model's tool calls");
    }
    const Value name = TRY(string(names, ValuePlace::nested, patterns));
    return name ? syntax_.key_of(*name, place) : Value();
  }

  // An object with any keys.
  Result<Value> map(const Conjunction& all, ValuePlace place,
                    const std::vector<std::pair<Keyword, std::string>>& patterns) {
    TextLength count = reader_.counts(all, "minProperties", "maxProperties");
    if (count.least > 1)
      return blamed(all, {"minProperties"}).refusal("cannot be enforced, since keys could repeat");
    const Value key = TRY(map_key(all, place, patterns));
    const Value member = TRY(value(TRY(reader_.other_properties(all)), place_within(place)));
    if (!key || !member) count.most = 0;
    if (count.least > count.most) return none(blamed(all, {"minProperties"}));
    std::vector<Term> members;
    if (count.most != 0) members.push_back(ebnf_.choice({*key + *member}));
    return list(syntax_.object(place), members, count);
  }

  // Nothing if a required one is impossible.
  Result<std::optional<std::vector<Member>>> members_of(const Conjunction& all, ValuePlace place) {
    std::vector<std::string_view> names = reader_.property_list(all);
    if (syntax_.sorts_keys())
      std::ranges::sort(names, {},
                        [](std::string_view name) { return std::pair(lower_case(name), name); });
    const std::vector<std::string_view> listed = reader_.required(all);
    const std::set<std::string_view> required(listed.begin(), listed.end());
    const Conjunction of_names = TRY(reader_.property_names(all));
    std::vector<Member> members;
    for (const std::string_view name : names) {
      const Value key = syntax_.key(name, place);
      if (!key) {
        return blamed(all, {"properties", "required"})
            .refusal("has a name that this model's tool calls cannot spell");
      }
      const Value member = TRY(reader_.admits(of_names, name))
                               ? TRY(value(TRY(reader_.property(all, name)), place_within(place)))
                               : none(blamed(all, {"propertyNames"}));
      if (member) members.push_back({*key + *member, required.contains(name)});
      if (!member && required.contains(name)) return std::nullopt;
    }
    return members;
  }

  // Requires the first optional members, or leaves out the last, so that any choice has the count.
  static bool fit_count(std::vector<Member>& members, TextLength count) {
    auto required = static_cast<uint64_t>(std::ranges::count(members, true, &Member::is_required));
    for (size_t i = 0; i < members.size() && required < count.least; ++i)
      required += std::exchange(members[i].is_required, true) ? 0 : 1;
    for (size_t i = members.size(); i != 0 && members.size() > count.most; --i) {
      if (!members[i - 1].is_required) members.erase(members.begin() + (i - 1));
    }
    return required >= count.least && members.size() <= count.most;
  }

  // An object with the named properties, in their order.
  Result<Value> record(const Conjunction& all, ValuePlace place) {
    std::optional<std::vector<Member>> members = TRY(members_of(all, place));
    if (!members) return Value();
    if (!fit_count(*members, reader_.counts(all, "minProperties", "maxProperties")))
      return none(blamed(all, {"minProperties", "maxProperties"}));
    const ValueSyntax::Brackets brackets = syntax_.object(place);
    if (members->empty()) return brackets.empty;
    Value later;  // One or more of the members after this one, and the end.
    bool may_end = true;
    for (size_t i = members->size(); i != 0; --i) {
      const Member& member = (*members)[i - 1];
      std::vector<Term> alternatives;
      if (may_end) alternatives.push_back(brackets.close);
      if (later) alternatives.push_back(brackets.separator + *later);
      alternatives = {member.term +
                      (alternatives.size() == 1 ? alternatives[0] : ebnf_.choice(alternatives))};
      if (later && !member.is_required) alternatives.push_back(*later);
      later = ebnf_.choice(alternatives);
      may_end = may_end && !member.is_required;
    }
    std::vector<Term> alternatives = {brackets.open + *later};
    if (may_end) alternatives.push_back(brackets.empty);
    return ebnf_.choice(alternatives);
  }

  Subschema whole_{.path = "#"};
  Ebnf ebnf_;
  SchemaReader reader_;
  ValueSyntax syntax_;
  std::map<std::pair<ValuePlace, std::set<const Json*>>, Translation> translations_;
  std::map<std::string, Term> strings_;
  Keyword last_obstacle_{&whole_, "schema"};
  uint64_t depth_ = 0;
};

}  // namespace

Result<SchemaGrammar> schema_grammar(const Json& schema, std::string_view style,
                                     const ControlTokens& control_tokens) {
  const std::optional<ValueStyle> known = value_style(style);
  if (!known) return failure(Code::internal_error, fmt::format("there is no style '{}'", style));
  return SchemaTranslator(schema, *known, control_tokens).translate();
}

}  // namespace plumb

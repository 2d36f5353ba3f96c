#include "tokenizer/vocab/stored_rules.h"

#include <algorithm>

#include "base/json_text.h"
#include "tokenizer/vocab/json_field.h"

namespace plumb {
namespace {

// In the order of the enumerations.
constexpr std::string_view step_kind_names[] = {"pattern", "digits", "punctuation", "prefix_space",
                                                "spell_bytes"};
constexpr std::string_view step_keep_names[] = {"isolated", "removed", "contiguous",
                                                "with_previous", "with_next"};
constexpr std::string_view space_prefix_names[] = {"never", "first_part", "every_part"};

constexpr std::pair<std::string_view, bool AddedTokenRules::*> added_token_flags[] = {
    {"lstrip", &AddedTokenRules::strip_left},       {"rstrip", &AddedTokenRules::strip_right},
    {"single_word", &AddedTokenRules::single_word}, {"normalized", &AddedTokenRules::normalized},
    {"in_model", &AddedTokenRules::in_model},       {"after_space", &AddedTokenRules::after_space}};

template <class Enum>
Result<Enum> enum_named(const JsonField& field, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, TRY(field.text()));
  if (found == names.end()) return field.unsupported("this tokenizer rule is not supported");
  return static_cast<Enum>(found - names.begin());
}

Result<TokenId> listed_token(const JsonField& field, const Vocabulary& vocabulary) {
  const uint64_t id = field->count().value_or(UINT64_MAX);
  if (id >= vocabulary.tokens.size()) return field.expected("the id of a token");
  return static_cast<TokenId>(id);
}

Result<TextRules> text_rules_in(const JsonField& root) {
  TextRules rules;
  const size_t steps = TRY(root["steps"].length());
  for (size_t i = 0; i < steps; ++i) {
    const JsonField field = root["steps"].item(i);
    SplitStep& step = rules.steps.emplace_back();
    step.kind = TRY(enum_named<SplitStep::Kind>(field["kind"], step_kind_names));
    step.pattern = TRY(field["pattern"].text());
    step.keep = TRY(enum_named<SplitStep::Keep>(field["keep"], step_keep_names));
    step.invert = TRY(field["invert"].flag(false));
  }
  rules.ignore_merges = TRY(root["ignore_merges"].flag(false));
  rules.nfc = TRY(root["nfc"].flag(false));
  rules.prefix = TRY(enum_named<SpacePrefix>(root["prefix"], space_prefix_names));
  rules.prefix_if_missing =
      TRY(enum_named<SpacePrefix>(root["prefix_if_missing"], space_prefix_names));
  return rules;
}

// False for combinations that no tokenizer.json produces, and that the models do not handle.
bool suits_model(const TextRules& rules, TokenModel model) {
  using enum SplitStep::Kind;
  const auto count = [&](auto kind) {
    return std::ranges::count(rules.steps, kind, &SplitStep::kind);
  };
  if (model == TokenModel::sentence_piece) return count(spell_bytes) + count(prefix_space) == 0;
  return count(spell_bytes) <= 1 && rules.prefix == SpacePrefix::never &&
         rules.prefix_if_missing == SpacePrefix::never;
}

}  // namespace

Result<std::string> rules_to_json(const Vocabulary& vocabulary) {
  const TextRules rules = TRY(rules_of(vocabulary));
  Json::Array steps;
  for (const SplitStep& step : rules.steps) {
    steps.emplace_back(Json::Object{{"kind", step_kind_names[static_cast<size_t>(step.kind)]},
                                    {"pattern", step.pattern},
                                    {"keep", step_keep_names[static_cast<size_t>(step.keep)]},
                                    {"invert", step.invert}});
  }
  Json::Array added;
  for (const auto& [id, flags] : vocabulary.added_rules) {
    Json::Object entry = {{"id", id}};
    for (const auto& [name, flag] : added_token_flags) {
      if (flags.*flag) entry.emplace_back(name, true);
    }
    if (entry.size() > 1) added.emplace_back(std::move(entry));
  }
  const auto& unknown = vocabulary.missing_byte_token;
  return to_json_text(Json::Object{
      {"version", 1},
      {"steps", std::move(steps)},
      {"ignore_merges", rules.ignore_merges},
      {"nfc", rules.nfc},
      {"prefix", space_prefix_names[static_cast<size_t>(rules.prefix)]},
      {"prefix_if_missing", space_prefix_names[static_cast<size_t>(rules.prefix_if_missing)]},
      {"added_tokens", std::move(added)},
      {"unk_token", unknown ? Json(*unknown) : Json()},
      {"fuse_unk", vocabulary.fuse_missing_bytes}});
}

Status read_rules_json(std::string_view text, std::string_view file, Vocabulary& vocabulary) {
  const Result<Json> json = parse_json(text, file);
  if (!json.ok()) {
    return failure(Code::bad_tokenizer, "a tokenizer key holds the wrong kind of value",
                   {{"file", file}, {"key", gguf_rules_key}, {"expected", "JSON"}});
  }
  const JsonField root(*json, file);
  if (root["version"]->count() != 1)
    return root["version"].unsupported("this version of the tokenizer's rules is not supported");
  vocabulary.rules = TRY(text_rules_in(root));
  if (!suits_model(*vocabulary.rules, vocabulary.model))
    return root["steps"].expected("rules for this kind of tokenizer");
  vocabulary.added_rules.clear();
  const size_t added = TRY(root["added_tokens"].length());
  for (size_t i = 0; i < added; ++i) {
    const JsonField entry = root["added_tokens"].item(i);
    const TokenId id = TRY(listed_token(entry["id"], vocabulary));
    for (const auto& [name, flag] : added_token_flags)
      vocabulary.added_rules[id].*flag = TRY(entry[name].flag(false));
  }
  vocabulary.missing_byte_token.reset();
  if (!root["unk_token"]->is_null())
    vocabulary.missing_byte_token = TRY(listed_token(root["unk_token"], vocabulary));
  vocabulary.fuse_missing_bytes = TRY(root["fuse_unk"].flag(false));
  return {};
}

}  // namespace plumb

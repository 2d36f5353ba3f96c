#include "generate/constraints/schema_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/json_text.h"
#include "base/strings.h"

namespace plumb {
namespace {

unsigned type_named(const Json& name) {
  constexpr std::pair<std::string_view, unsigned> types[] = {
      {"null", null_type},       {"boolean", boolean_type},
      {"integer", integer_type}, {"number", integer_type | fraction_type},
      {"string", string_type},   {"array", array_type},
      {"object", object_type}};
  for (const auto& [known, type] : types) {
    if (name.text() == known) return type;
  }
  return 0;
}

bool is_whole_number(const Json& value) {
  return value.number() && *value.number() == std::floor(*value.number());
}

unsigned type_of_value(const Json& value) {
  if (value.number()) return is_whole_number(value) ? integer_type : fraction_type;
  if (value.text()) return string_type;
  if (value.boolean()) return boolean_type;
  if (value.is_null()) return null_type;
  return value.is_array() ? array_type : object_type;
}

std::span<const Json> one_or_several(const Json& value) {
  return value.is_array() ? std::span(value.items()) : std::span(&value, 1);
}

// What a keyword's value must be.
struct ValueShape {
  bool (*fits)(const Json&);
  std::string_view description;
};

bool is_subschema(const Json& value) { return value.is_object() || value.boolean(); }
bool is_text_value(const Json& value) { return value.text().has_value(); }

constexpr ValueShape any_shape = {[](const Json&) { return true; }, ""};
constexpr ValueShape text_shape = {is_text_value, "a string"};
constexpr ValueShape schema_shape = {is_subschema, "a schema"};
constexpr ValueShape list_shape = {[](const Json& value) { return value.is_array(); }, "a list"};
constexpr ValueShape map_shape = {[](const Json& value) { return value.is_object(); }, "an object"};
constexpr ValueShape flag_shape = {[](const Json& value) { return value.boolean().has_value(); },
                                   "true or false"};
constexpr ValueShape number_shape = {
    [](const Json& value) { return std::isfinite(value.number().value_or(NumberRange::none)); },
    "a number"};
constexpr ValueShape count_shape = {
    [](const Json& value) { return is_whole_number(value) && *value.number() >= 0; },
    "an integer of 0 or more"};
constexpr ValueShape minimum_shape = {[](const Json& value) {
                                        return count_shape.fits(value) &&
                                               *value.number() <= most_schema_minimum;
                                      },
                                      "an integer from 0 to 4096"};
constexpr ValueShape factor_shape = {[](const Json& value) {
                                       return is_whole_number(value) && *value.number() >= 1 &&
                                              *value.number() <= 1e9;
                                     },
                                     "an integer from 1 to 1e9"};
constexpr ValueShape items_shape = {
    [](const Json& value) { return is_subschema(value) || value.is_array(); },
    "a schema or a list"};
constexpr ValueShape names_shape = {[](const Json& value) {
                                      return value.is_array() &&
                                             std::ranges::all_of(value.items(), is_text_value);
                                    },
                                    "a list of strings"};
constexpr ValueShape types_shape = {[](const Json& value) {
                                      return std::ranges::all_of(
                                          one_or_several(value),
                                          [](const Json& name) { return type_named(name) != 0; });
                                    },
                                    "one or more of JSON's types"};

struct KnownKeyword {
  std::string_view name;
  ValueShape shape;
  unsigned about = 0;  // The types that it constrains, if not all.
};

constexpr unsigned number_types = integer_type | fraction_type;

constexpr KnownKeyword constraining_keywords[] = {
    {"type", types_shape},
    {"enum", list_shape},
    {"const", any_shape},
    {"minimum", number_shape, number_types},
    {"maximum", number_shape, number_types},
    {"exclusiveMinimum", number_shape, number_types},
    {"exclusiveMaximum", number_shape, number_types},
    {"multipleOf", factor_shape, number_types},
    {"minLength", minimum_shape, string_type},
    {"maxLength", count_shape, string_type},
    {"pattern", text_shape, string_type},
    {"format", text_shape, string_type},
    {"items", items_shape, array_type},
    {"prefixItems", list_shape, array_type},
    {"additionalItems", schema_shape, array_type},
    {"minItems", minimum_shape, array_type},
    {"maxItems", count_shape, array_type},
    {"uniqueItems", flag_shape, array_type},
    {"properties", map_shape, object_type},
    {"required", names_shape, object_type},
    {"additionalProperties", schema_shape, object_type},
    {"patternProperties", map_shape, object_type},
    {"propertyNames", schema_shape, object_type},
    {"minProperties", count_shape, object_type},
    {"maxProperties", count_shape, object_type}};

// Any keyword in neither list is an annotation, as the standard has it.
constexpr std::string_view unenforceable_keywords[] = {"not",
                                                       "if",
                                                       "contains",
                                                       "dependentRequired",
                                                       "dependencies",
                                                       "$dynamicRef",
                                                       "dependentSchemas",
                                                       "unevaluatedProperties",
                                                       "$recursiveRef",
                                                       "unevaluatedItems"};

const KnownKeyword* known_keyword(std::string_view name) {
  const auto* found = std::ranges::find(constraining_keywords, name, &KnownKeyword::name);
  return found == std::end(constraining_keywords) ? nullptr : found;
}

// Equal for values that a validator takes for equal.
std::string canonical_text(const Json& value) {
  if (value.number()) return fmt::format("{}", *value.number() + 0.0);
  if (!value.is_array() && !value.is_object()) return to_json_text(value);
  std::string text = value.is_array() ? "[" : "{";
  for (const Json& item : value.items()) text += canonical_text(item) + ",";
  std::map<std::string_view, const Json*> members;
  for (const auto& [name, member] : value.members()) members[name] = &member;
  for (const auto& [name, member] : members)
    text += to_json_text(name) + canonical_text(*member) + ",";
  return text + "]";
}

// A step of a JSON pointer within a URI.
std::string decoded_step(std::string_view step) {
  std::string text;
  for (size_t i = 0; i < step.size(); ++i) {
    uint8_t byte = 0;
    const char* const rest = step.data() + i + 1;
    if (step[i] == '%' && i + 2 < step.size() &&
        std::from_chars(rest, rest + 2, byte, 16).ptr == rest + 2) {
      text += static_cast<char>(byte);
      i += 2;
    } else if (step[i] == '~' && i + 1 < step.size()) {
      text += step[++i] == '1' ? '/' : '~';
    } else {
      text += step[i];
    }
  }
  return text;
}

}  // namespace

Finding Keyword::refusal(std::string_view problem) const {
  const std::string path = shortened(owner->path, 200);
  return failure(Code::bad_request, fmt::format("the schema's '{}' at {} {}", name, path, problem),
                 {{"keyword", name}, {"path", path}},
                 "change the schema; docs/schemas.md says what can be enforced");
}

// Unlike Json's own, it tells a null from nothing.
const Json* SchemaReader::member(const Json& object, std::string_view name) {
  steps_ -= std::ssize(object.members()) / 2 + 1;
  const Json* found = nullptr;
  for (const auto& each : object.members()) {
    if (each.first == name) found = &each.second;
  }
  return found;
}

const Subschema* SchemaReader::child(const Keyword& keyword, const Json& json,
                                     std::string_view step, bool is_same_value) {
  const auto [known, is_new] = children_.try_emplace({keyword.owner, &json});
  if (!is_new) return &known->second;
  steps_ -= 200;
  std::string path = fmt::format("{}/{}", shortened(keyword.owner->path, 200), keyword.name);
  if (!step.empty()) path += "/" + shortened(step, 60);
  if (keyword.name == "$ref") path = shortened(*keyword.value->text(), 200);
  known->second = {&json, is_same_value ? keyword.owner : nullptr, std::move(path)};
  return &known->second;
}

Result<const Subschema*> SchemaReader::target(const Keyword& reference) {
  std::string_view rest = reference.value->text().value_or("");
  if (rest != "#" && !rest.starts_with("#/"))
    return reference.refusal("must point into the schema, as in #/$defs/Name");
  steps_ -= std::ssize(rest);
  const Json* json = root_.json;
  for (rest.remove_prefix(1); !rest.empty();) {
    const size_t end = std::min(rest.find('/', 1), rest.size());
    const std::string step = decoded_step(rest.substr(1, end - 1));
    rest.remove_prefix(end);
    const uint64_t index = parse_count(step).value_or(UINT64_MAX);
    json = index < json->items().size() ? &json->items()[index] : member(*json, step);
    if (json == nullptr) return reference.refusal("points to nothing");
  }
  for (const Subschema* outer = reference.owner; outer != nullptr; outer = outer->outer) {
    if (outer->json == json) return reference.refusal("leads back to itself");
  }
  return child(reference, *json, "", true);
}

Status SchemaReader::add_keyword(const Keyword& keyword, Conjunction& all, uint64_t depth) {
  const auto& [schema, name, value] = keyword;
  const KnownKeyword* const known = known_keyword(name);
  const bool is_union = name == "anyOf" || name == "oneOf";
  if (known != nullptr || is_union || name == "allOf") {
    const ValueShape shape = known != nullptr ? known->shape : list_shape;
    if (value->items().size() + value->members().size() > most_schema_members)
      return keyword.refusal(fmt::format("has over {} members", most_schema_members));
    if (!shape.fits(*value)) return keyword.refusal(fmt::format("must be {}", shape.description));
    steps_ -= std::ssize(value->items());
  }
  if (known != nullptr) {
    steps_ -= std::ssize(all.parts);
    if (std::ranges::count(all.parts, schema->json, &Subschema::json) == 0)
      all.parts.push_back(schema);
  } else if (is_union) {
    steps_ -= std::ssize(all.unions);
    if (std::ranges::count(all.unions, value, &Keyword::value) == 0) all.unions.push_back(keyword);
  } else if (name == "allOf") {
    for (size_t i = 0; i < value->items().size(); ++i)
      TRY(add(child(keyword, value->items()[i], std::to_string(i), true), all, depth + 1));
  } else if (name == "$ref") {
    return add(TRY(target(keyword)), all, depth + 1);
  } else if (name == "not" && value->is_object() && value->members().empty()) {
    all.impossible = keyword;  // As zod writes a value that is left out.
  } else if (std::ranges::count(unenforceable_keywords, name) != 0 ||
             (name == "$id" && schema->json != root_.json)) {
    return keyword.refusal("cannot be enforced");
  }
  return {};
}

Status SchemaReader::add(const Subschema* schema, Conjunction& all, uint64_t depth) {
  const Keyword whole{schema, "schema", schema->json};
  steps_ -= 10 * (std::ssize(schema->json->members()) + 1);
  if (steps_ < 0 || depth > most_schema_depth) return whole.refusal("is too complex");
  if (!is_subschema(*schema->json)) return whole.refusal("must be an object, true or false");
  if (schema->json->boolean() == false) all.impossible = whole;
  for (const auto& [name, value] : schema->json->members())
    TRY(add_keyword({schema, name, &value}, all, depth));
  return {};
}

Result<Conjunction> SchemaReader::root() {
  if (to_json_text(*root_.json).size() > most_schema_bytes)
    return Keyword{&root_, "schema"}.refusal(fmt::format("has over {} bytes", most_schema_bytes));
  Conjunction all;
  TRY(add(&root_, all));
  return all;
}

Result<std::vector<Conjunction>> SchemaReader::branches(Conjunction all) {
  const Keyword list = all.unions.back();
  all.unions.pop_back();
  std::vector<Conjunction> each;
  for (const Json& branch : list.value->items()) {
    steps_ -= 10 * (std::ssize(all.parts) + std::ssize(all.unions));
    const Subschema* const schema = child(list, branch, std::to_string(each.size()), true);
    TRY(add(schema, each.emplace_back(all)));
  }
  return each;
}

std::vector<Keyword> SchemaReader::keywords(const Conjunction& all, std::string_view name) {
  std::vector<Keyword> found;
  for (const Subschema* part : all.parts) {
    if (const Json* value = member(*part->json, name)) found.push_back({part, name, value});
  }
  return found;
}

Result<Conjunction> SchemaReader::property(const Conjunction& all, std::string_view name) {
  Conjunction own;
  for (const Subschema* part : all.parts) {
    const Json* const declared = member(*part->json, "properties");
    const Json* const others = member(*part->json, "additionalProperties");
    if (const Json* json = declared != nullptr ? member(*declared, name) : nullptr) {
      TRY(add(child({part, "properties"}, *json, name, false), own));
    } else if (others != nullptr && member(*part->json, "patternProperties") == nullptr) {
      TRY(add(child({part, "additionalProperties"}, *others, "", false), own));
    }
  }
  return own;
}

Result<Conjunction> SchemaReader::other_properties(const Conjunction& all) {
  Conjunction own;
  for (const Subschema* part : all.parts) {
    const Json* const patterns = member(*part->json, "patternProperties");
    if (patterns != nullptr && !patterns->members().empty()) {
      const auto& [pattern, json] = patterns->members().front();
      TRY(add(child({part, "patternProperties"}, json, pattern, false), own));
    } else if (const Json* others = member(*part->json, "additionalProperties")) {
      TRY(add(child({part, "additionalProperties"}, *others, "", false), own));
    }
  }
  return own;
}

Result<Conjunction> SchemaReader::property_names(const Conjunction& all) {
  Conjunction own;
  for (const Keyword& each : keywords(all, "propertyNames"))
    TRY(add(child(each, *each.value, "", false), own));
  if (!own.unions.empty()) return own.unions.back().refusal("cannot be enforced on names");
  return own;
}

Result<Conjunction> SchemaReader::item(const Conjunction& all, size_t index) {
  Conjunction own;
  for (const Subschema* part : all.parts) {
    // Before 2020, a tuple was a list in `items`.
    for (const auto& [of_tuple, of_rest] :
         {std::pair("prefixItems", "items"), std::pair("items", "additionalItems")}) {
      const Json* const tuple = member(*part->json, of_tuple);
      const Json* const rest = member(*part->json, of_rest);
      if (tuple != nullptr && index < tuple->items().size()) {
        TRY(add(child({part, of_tuple}, tuple->items()[index], std::to_string(index), false), own));
      } else if (rest != nullptr && !rest->is_array() &&
                 (std::string_view(of_rest) == "items" ||
                  (tuple != nullptr && tuple->is_array()))) {
        TRY(add(child({part, of_rest}, *rest, "", false), own));
      }
    }
  }
  return own;
}

unsigned SchemaReader::types(const Conjunction& all) {
  unsigned common = every_type;
  for (const Keyword& each : keywords(all, "type")) {
    unsigned named = 0;
    for (const Json& name : one_or_several(*each.value)) named |= type_named(name);
    common &= named;
  }
  return common;
}

unsigned SchemaReader::likely_types(const Conjunction& all) {
  if (!keywords(all, "type").empty()) return types(all);
  unsigned likely = 0;
  for (const Subschema* part : all.parts) {
    for (const auto& each : part->json->members()) {
      if (const KnownKeyword* known = known_keyword(each.first)) likely |= known->about;
    }
  }
  return likely != 0 ? likely : unsigned{every_type};
}

NumberRange SchemaReader::number_range(const Conjunction& all) {
  NumberRange range{.is_whole = (types(all) & fraction_type) == 0};
  const auto tighten = [&](const char* name, double& bound, double inward, bool is_exclusive) {
    for (const Keyword& each : keywords(all, name)) {
      double own = *each.value->number();
      // A large integer may have been rounded on its way to a double.
      if (is_exclusive || std::abs(own) >= 0x1p53) own = std::nextafter(own, inward);
      bound = inward > 0 ? std::max(bound, own) : std::min(bound, own);
    }
  };
  tighten("minimum", range.least, NumberRange::none, false);
  tighten("exclusiveMinimum", range.least, NumberRange::none, true);
  tighten("maximum", range.most, -NumberRange::none, false);
  tighten("exclusiveMaximum", range.most, -NumberRange::none, true);
  return range;
}

TextLength SchemaReader::counts(const Conjunction& all, std::string_view least,
                                std::string_view most) {
  const auto count_of = [](const Keyword& keyword) {
    return static_cast<uint64_t>(std::min(*keyword.value->number(), 1e9));
  };
  TextLength range;
  for (const Keyword& each : keywords(all, least))
    range.least = std::max(range.least, count_of(each));
  for (const Keyword& each : keywords(all, most)) range.most = std::min(range.most, count_of(each));
  return range;
}

size_t SchemaReader::tuple_size(const Conjunction& all) {
  size_t size = 0;
  for (const char* name : {"prefixItems", "items"}) {
    for (const Keyword& each : keywords(all, name))
      size = std::max(size, each.value->items().size());
  }
  return size;
}

std::vector<std::string_view> SchemaReader::required(const Conjunction& all) {
  std::vector<std::string_view> names;
  for (const Keyword& each : keywords(all, "required")) {
    for (const Json& name : each.value->items()) names.push_back(*name.text());
  }
  steps_ -= std::ssize(names);
  return names;
}

std::vector<std::string_view> SchemaReader::property_list(const Conjunction& all) {
  std::vector<std::string_view> names;
  std::set<std::string_view> seen;
  const auto list = [&](std::string_view name) {
    steps_ -= 5;
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const Keyword& each : keywords(all, "properties")) {
    for (const auto& declared : each.value->members()) list(declared.first);
  }
  for (const std::string_view name : required(all)) list(name);
  return names;
}

bool SchemaReader::is_closed(const Conjunction& all) {
  if (!property_list(all).empty()) return true;
  return !keywords(all, "properties").empty() && keywords(all, "additionalProperties").empty() &&
         keywords(all, "patternProperties").empty();
}

bool SchemaReader::is_listed(const Conjunction& all, const Json& value, const Json* listed_in) {
  const std::string own = canonical_text(value);
  const auto is_equal = [&](const Json& other) {
    const std::string text = canonical_text(other);
    steps_ -= 20 + std::ssize(text);
    return text == own;
  };
  steps_ -= 20 + std::ssize(own);
  for (const Keyword& each : keywords(all, "const")) {
    if (each.value != listed_in && !is_equal(*each.value)) return false;
  }
  return std::ranges::all_of(keywords(all, "enum"), [&](const Keyword& each) {
    return each.value == listed_in || std::ranges::any_of(each.value->items(), is_equal);
  });
}

Result<bool> SchemaReader::admits(const Conjunction& all, const Json& value,
                                  const Json* listed_in) {
  const unsigned type = type_of_value(value);
  if (steps_ < 0) return Keyword{&root_, "enum"}.refusal("is too complex");
  if (all.impossible || (types(all) & type) == 0 || !is_listed(all, value, listed_in)) return false;
  for (const KnownKeyword& known : constraining_keywords) {
    const bool is_tried = known.name == "pattern" || known.about >= array_type;
    if (!is_tried || (known.about & type) == 0) continue;
    if (const std::vector<Keyword> found = keywords(all, known.name); !found.empty())
      return found[0].refusal("cannot be enforced on a fixed value");
  }
  if (const std::optional<std::string_view> text = value.text()) {
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    const auto length = static_cast<uint64_t>(std::ranges::count_if(*text, starts_character));
    const TextLength allowed = counts(all, "minLength", "maxLength");
    return length >= allowed.least && length <= allowed.most;
  }
  if (!value.number()) return true;
  const double number = *value.number();
  const NumberRange range = number_range(all);
  return number >= range.least && number <= range.most &&
         std::ranges::all_of(keywords(all, "multipleOf"), [&](const Keyword& each) {
           return std::fmod(number, *each.value->number()) == 0;
         });
}

Result<std::optional<std::vector<const Json*>>> SchemaReader::literals(const Conjunction& all) {
  std::vector<Keyword> lists = keywords(all, "const");
  const bool is_const = !lists.empty();
  if (!is_const) lists = keywords(all, "enum");
  if (lists.empty()) return std::nullopt;
  const Json* const list = lists[0].value;
  std::vector<const Json*> values;
  for (const Json& value : is_const ? std::span(list, 1) : std::span(list->items())) {
    if (TRY(admits(all, value, list))) values.push_back(&value);
  }
  return values;
}

Result<bool> SchemaReader::excludes_objects(const Conjunction& own, const Conjunction& other,
                                            int depth) {
  if (is_closed(own)) {
    const std::vector<std::string_view> written = property_list(own);
    for (const std::string_view name : required(other)) {
      steps_ -= std::ssize(written);
      if (std::ranges::count(written, name) == 0) return true;
    }
  }
  for (const std::string_view name : required(own)) {
    const Conjunction value = TRY(property(own, name));
    if (TRY(excludes(value, TRY(property(other, name)), depth + 1))) return true;
  }
  return false;
}

Result<bool> SchemaReader::excludes(const Conjunction& own, const Conjunction& other, int depth) {
  constexpr int deepest_proof = 6;
  if (own.impossible || other.impossible) return true;
  if ((steps_ -= 20) < 0 || depth > deepest_proof) return false;
  if (!own.unions.empty() || !other.unions.empty()) {
    const bool of_own = !own.unions.empty();
    for (const Conjunction& branch : TRY(branches(of_own ? own : other))) {
      if (!TRY(excludes(of_own ? branch : own, of_own ? other : branch, depth + 1))) return false;
    }
    return true;
  }
  for (const auto& [listing, judge] : {std::pair(&own, &other), std::pair(&other, &own)}) {
    const auto values = TRY(literals(*listing));
    if (!values) continue;
    const Conjunction& rules = *judge;
    return std::ranges::all_of(*values, [&](const Json* value) {
      const Result<bool> is_admitted = admits(rules, *value);
      return is_admitted.ok() && !*is_admitted;
    });
  }
  const unsigned common = likely_types(own) & types(other);
  if (common == object_type) return excludes_objects(own, other, depth);
  if ((common & ~number_types) != 0) return false;
  const NumberRange ours = number_range(own);
  const NumberRange theirs = number_range(other);
  const bool is_exact = std::abs(theirs.least) < 0x1p53 || std::abs(theirs.most) < 0x1p53;
  return common == 0 || (is_exact && (ours.most < theirs.least || theirs.most < ours.least));
}

}  // namespace plumb

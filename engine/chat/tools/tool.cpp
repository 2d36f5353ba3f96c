#include "chat/tools/tool.h"

#include <algorithm>
#include <set>

#include "base/json_text.h"
#include "base/strings.h"
#include "chat/tools/values.h"

namespace plumb {
namespace {

constexpr size_t most_schema_visits = 256;  // References may form cycles.

using JsonTypes = std::set<std::string_view>;

std::string_view json_type_of(const Json& value) {
  if (value.is_null()) return "null";
  if (value.boolean()) return "boolean";
  if (value.number()) return "number";
  if (value.text()) return "string";
  return value.is_array() ? "array" : "object";
}

bool has_keyword(const Json& schema, std::string_view keyword) {
  return std::ranges::count(schema.members(), keyword, &Json::Object::value_type::first) != 0;
}

std::span<const Json> listed_values(const Json& schema) {
  if (has_keyword(schema, "const")) return {&schema["const"], 1};
  return schema["enum"].items();
}

JsonTypes named_types(const Json& schema) {
  const Json& type = schema["type"];
  JsonTypes types;
  for (const Json& each : type.is_array() ? std::span(type.items()) : std::span(&type, 1)) {
    if (const auto name = each.text()) types.insert(name == "integer" ? "number" : *name);
  }
  return types;
}

// Empty if it allows any.
JsonTypes allowed_types(const Tool& tool, const Json& given, size_t& visits) {
  const Json& schema = tool.resolved(given);
  const JsonTypes named = named_types(schema);
  JsonTypes types;
  for (const Json& value : listed_values(schema)) {
    if (named.empty() || named.contains(json_type_of(value))) types.insert(json_type_of(value));
  }
  if (types.empty()) types = named;
  if (!types.empty()) return types;
  for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
    for (const Json& option : schema[keyword].items()) {
      if (++visits > most_schema_visits) return {};
      types.merge(allowed_types(tool, option, visits));
    }
  }
  return types;
}

struct UnquotedCollector {
  const Tool& tool;
  std::string_view closer;
  UnquotedValues values = {};
  size_t visits = 0;

  bool add_choice(const Json& value) {
    const std::string_view text = value.text().value_or("null");
    values.choices.emplace_back(text);
    return (value.is_null() || value.text()) && !text.empty() && text == trimmed(text) &&
           text.find(closer) == std::string_view::npos;
  }

  bool add(const Json& schema) {
    if (++visits > most_schema_visits || schema.boolean() == false) return false;
    const auto keywords = std::ranges::count_if(
        schema.members(), [](const auto& member) { return !is_annotation(member.first); });
    if (keywords == 1 && has_keyword(schema, "$ref"))
      return &tool.resolved(schema) != &schema && add(tool.resolved(schema));
    if (keywords == 1 && !schema["anyOf"].items().empty())
      return std::ranges::all_of(schema["anyOf"].items(), [&](const Json& to) { return add(to); });
    const JsonTypes types = named_types(schema);
    const std::span<const Json> listed = listed_values(schema);
    if (keywords != (types.empty() ? 0 : 1) + (listed.empty() ? 0 : 1)) return false;
    if (!listed.empty()) {
      return std::ranges::all_of(listed, [&](const Json& value) {
        return (types.empty() || types.contains(json_type_of(value))) && add_choice(value);
      });
    }
    values.is_any_text |= types.empty() || types.contains("string");
    if (types.contains("null")) add_choice({});
    return types.size() == types.count("string") + types.count("null");
  }
};

}  // namespace

const Json& Tool::resolved(const Json& schema) const {
  const Json* target = &schema;
  for (size_t hops = 0; hops < 8; ++hops) {
    const std::string_view path = (*target)["$ref"].text().value_or("");
    const size_t slash = path.rfind('/');
    if (!path.starts_with("#/") || slash < 2) break;
    const Json& next = parameters[path.substr(2, slash - 2)][path.substr(slash + 1)];
    if (next.is_null()) break;
    // What stands beside a reference also applies.
    if (hops != 0 && target->members().size() != 1) break;
    target = &next;
  }
  return *target;
}

const Json& Tool::schema_of(std::string_view key) const {
  const Json& root = resolved(parameters);
  const Json& own = root["properties"][key];
  return own.is_null() ? root["additionalProperties"] : own;
}

bool is_annotation(std::string_view keyword) {
  constexpr std::string_view annotations[] = {"title",    "description", "default", "examples",
                                              "$comment", "$schema",     "$defs",   "definitions",
                                              "readOnly", "deprecated"};
  return std::ranges::count(annotations, keyword) != 0;
}

std::string typed_value(const Tool& tool, const Json& schema, std::string_view text) {
  size_t visits = 0;
  const JsonTypes types = allowed_types(tool, schema, visits);
  TextCursor cursor{trimmed(text)};
  // Templates that print with Python's str() teach models to write True and None.
  const bool may_be_text = types.empty() || types.contains("string");
  const auto json = may_be_text ? read_json_value(cursor) : read_literal(cursor, "<|\"|>");
  if (json && cursor.rest().empty()) {
    const std::string_view type = json_type_of(parse_json(*json, "").take());
    if (!may_be_text || (type != "string" && (types.empty() || types.contains(type)))) return *json;
  }
  return json_string(text);
}

std::optional<UnquotedValues> unquoted_values(const Tool& tool, const Json& schema,
                                              std::string_view closer) {
  const std::string plain_closer = unmarked(closer);
  UnquotedCollector collector{tool, plain_closer};
  return collector.add(schema) ? std::optional(std::move(collector.values)) : std::nullopt;
}

}  // namespace plumb

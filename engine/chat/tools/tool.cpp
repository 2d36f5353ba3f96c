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
  if (value.integer() || value.count()) return "integer";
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
    if (const auto name = each.text()) types.insert(*name);
  }
  return types;
}

bool narrows_a_type(const Json::Object::value_type& member) {
  constexpr std::string_view harmless[] = {"type", "title", "description", "default", "examples"};
  return std::ranges::count(harmless, member.first) == 0;
}

struct AllowedTypes {
  const Tool& tool;
  JsonTypes some = {};  // Empty if it allows any.
  JsonTypes all = {};   // Those of which every value is allowed.
  size_t visits = 0;

  void add(const Json& given) {
    if (++visits > most_schema_visits) return;
    const Json& schema = tool.resolved(given);
    const JsonTypes named = named_types(schema);
    JsonTypes types;
    for (const Json& value : listed_values(schema)) {
      if (named.empty() || named.contains(json_type_of(value))) types.insert(json_type_of(value));
    }
    if (types.empty()) types = named;
    some.insert(types.begin(), types.end());
    if (std::ranges::none_of(schema.members(), narrows_a_type)) all.merge(JsonTypes(named));
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      for (const Json& option :
           types.empty() ? std::span(schema[keyword].items()) : std::span<const Json>())
        add(option);
    }
  }

  // Whether a text that is also JSON of this type means that.
  bool prefer(std::string_view type) const {
    const auto has = [&](const JsonTypes& types) {
      return types.contains(type) || (type == "integer" && types.contains("number"));
    };
    if (type == "string" || (!some.empty() && !has(some))) return false;
    // A grammar may have let it through only as a string.
    return !tool.is_enforced || has(all) || !all.contains("string");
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
    target = &next;
  }
  return *target;
}

const Json& Tool::schema_of(std::string_view key) const {
  const Json& root = resolved(parameters);
  const Json& own = root["properties"][key];
  return own.is_null() ? root["additionalProperties"] : own;
}

std::string typed_value(const Tool& tool, const Json& schema, std::string_view text) {
  AllowedTypes types{tool};
  types.add(schema);
  TextCursor cursor{trimmed(text)};
  // Templates that print with Python's str() teach models to write True and None.
  const bool may_be_text = types.some.empty() || types.some.contains("string");
  const auto json = may_be_text ? read_json_value(cursor) : read_literal(cursor, "<|\"|>");
  if (!json || !cursor.rest().empty()) return json_string(text);
  const bool is_meant = !may_be_text || types.prefer(json_type_of(parse_json(*json, "").take()));
  return is_meant ? *json : json_string(text);
}

}  // namespace plumb

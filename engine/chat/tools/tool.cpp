#include "chat/tools/tool.h"

#include <algorithm>
#include <set>

#include "base/json_text.h"
#include "base/strings.h"
#include "chat/tools/values.h"

namespace plumb {
namespace {

constexpr size_t most_schema_visits = 512;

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
  constexpr std::string_view harmless[] = {"type",     "title", "description", "default",
                                           "examples", "$ref",  "anyOf",       "oneOf"};
  return std::ranges::count(harmless, member.first) == 0;
}

const Json* referenced(const Json& schema, const Json& root) {
  std::string_view path = schema["$ref"].text().value_or("");
  if (!path.starts_with('#')) return nullptr;
  const Json* target = &root;
  for (path.remove_prefix(1); !path.empty();) {
    const std::string_view step = path.substr(1, path.find('/', 1) - 1);
    const uint64_t index = parse_count(step).value_or(UINT64_MAX);
    const Json::Array& items = target->items();
    target = index < items.size() ? &items[static_cast<size_t>(index)] : &(*target)[step];
    path.remove_prefix(1 + step.size());
  }
  return target;
}

// A schema, and all that apply to the same value through references and unions.
struct Alternatives {
  std::vector<const Json*> schemas;
  bool is_whole = true;

  Alternatives(std::vector<const Json*> given, const Json& root) : schemas(std::move(given)) {
    std::set<const Json*> seen(schemas.begin(), schemas.end());
    const auto add = [&](const Json* schema) {
      if (schema != nullptr && seen.insert(schema).second) schemas.push_back(schema);
    };
    for (size_t i = 0; i < std::min(schemas.size(), most_schema_visits); ++i) {
      const Json& schema = *schemas[i];
      const Json* target = referenced(schema, root);
      is_whole &= target == nullptr || !target->is_null();
      add(target);
      for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
        for (const Json& option : schema[keyword].items()) add(&option);
      }
    }
    is_whole &= schemas.size() <= most_schema_visits;
  }
};

std::vector<const Json*> schemas_of(const Alternatives& roots, std::string_view key) {
  std::vector<const Json*> found;
  for (const Json* root : roots.schemas) {
    const Json& own = (*root)["properties"][key];
    const Json& schema = own.is_null() ? (*root)["additionalProperties"] : own;
    if (schema.is_object()) found.push_back(&schema);
  }
  return found;
}

struct AllowedTypes {
  JsonTypes some;  // Empty if it allows any.
  JsonTypes all;   // Those of which every value is allowed.
  bool has_text_like_json = false;
  bool is_known = true;

  AllowedTypes(const Tool& tool, const Alternatives& roots, std::string_view key) {
    const std::vector<const Json*> own = schemas_of(roots, key);
    const Alternatives alternatives(own, tool.parameters);
    bool is_plain_union = own.size() <= 1;
    for (const Json* schema : alternatives.schemas) {
      const JsonTypes named = named_types(*schema);
      const bool is_narrowed = std::ranges::any_of(schema->members(), narrows_a_type);
      const auto refers = [&](const char* keyword) { return !(*schema)[keyword].is_null(); };
      if (refers("$ref") || refers("anyOf") || refers("oneOf") || refers("allOf"))
        is_plain_union &= !is_narrowed && named.empty();
      if (!is_narrowed) all.merge(JsonTypes(named));
      add_types(named, listed_values(*schema));
    }
    if (!is_plain_union) all.clear();
    is_known = roots.is_whole && alternatives.is_whole;
  }

  void add_types(const JsonTypes& named, std::span<const Json> listed) {
    if (listed.empty()) {
      some.insert(named.begin(), named.end());
      has_text_like_json |= named.contains("string");
    }
    for (const Json& value : listed) {
      const std::string_view type = json_type_of(value);
      if (!named.empty() && !has(named, type)) continue;
      some.insert(type);
      if (value.is_null()) all.insert(type);
      has_text_like_json |= value.text() && parse_json(*value.text(), "").ok();
    }
  }

  static bool has(const JsonTypes& types, std::string_view type) {
    return types.contains(type) || (type == "integer" && types.contains("number"));
  }

  // Whether a text that is also JSON of this type means that. A grammar may have let it through
  // only as a string.
  bool prefer(std::string_view type, bool is_enforced) const {
    if (type == "string" || (!some.empty() && !has(some, type))) return false;
    return !is_enforced || has(all, type) || !all.contains("string");
  }

  bool is_ambiguous() const {
    const auto is_narrowed = [&](std::string_view type) {
      return type != "string" && type != "null" && !has(all, type);
    };
    return !is_known || (has_text_like_json && !all.contains("string") &&
                         std::ranges::any_of(some, is_narrowed));
  }
};

}  // namespace

std::string typed_value(const Tool& tool, std::string_view key, std::string_view text) {
  const AllowedTypes types(tool, Alternatives({&tool.parameters}, tool.parameters), key);
  TextCursor cursor{trimmed(text)};
  // Templates that print with Python's str() teach models to write True and None.
  const bool may_be_text = types.some.empty() || types.some.contains("string");
  const auto json = may_be_text ? read_json_value(cursor) : read_literal(cursor, "<|\"|>");
  if (!json || !cursor.rest().empty()) return json_string(text);
  const std::string_view type = json_type_of(parse_json(*json, "").take());
  return !may_be_text || types.prefer(type, tool.is_enforced) ? *json : json_string(text);
}

bool names_parameter(const Tool& tool, std::string_view key) {
  return std::ranges::any_of(
      Alternatives({&tool.parameters}, tool.parameters).schemas,
      [&](const Json* root) { return !(*root)["properties"][key].is_null(); });
}

std::optional<std::string> ambiguous_parameter(const Tool& tool) {
  const Alternatives roots({&tool.parameters}, tool.parameters);
  std::set<std::string_view> keys = {"*"};  // For any other name.
  for (const Json* root : roots.schemas) {
    for (const auto& [key, schema] : (*root)["properties"].members()) keys.insert(key);
  }
  for (const std::string_view key : keys) {
    if (AllowedTypes(tool, roots, key).is_ambiguous()) return std::string(key);
  }
  return std::nullopt;
}

}  // namespace plumb

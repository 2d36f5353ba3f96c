#pragma once

#include "base/json.h"

// The nodes of an XGrammar structural tag.
namespace plumb::server::formats {

inline Json node(std::string_view type, std::string_view key, Json value) {
  return Json::Object{{"type", type}, {std::string(key), std::move(value)}};
}

inline Json text(std::string_view value) { return node("const_string", "value", value); }
inline Json regex(std::string_view pattern) { return node("regex", "pattern", pattern); }
inline Json maybe(Json content) { return node("optional", "content", std::move(content)); }
inline Json repeated(Json content) { return node("star", "content", std::move(content)); }
inline Json text_without(Json::Array markers) {
  return node("any_text", "excludes", std::move(markers));
}

// Null elements are left out, and the result is null if none remains.
inline Json joined(std::string_view type, Json::Array elements) {
  std::erase_if(elements, [](const Json& each) { return each.is_null(); });
  if (elements.size() > 1) return node(type, "elements", std::move(elements));
  return elements.empty() ? Json() : std::move(elements.front());
}
inline Json sequence(Json::Array elements) { return joined("sequence", std::move(elements)); }
inline Json one_of(Json::Array elements) { return joined("or", std::move(elements)); }

// Bounded, since a model that is kept from what it wants to write would write spaces for ever.
inline Json gap() { return regex("[ \\n]?[ \\n]?"); }

}  // namespace plumb::server::formats

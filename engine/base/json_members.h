#pragma once

#include <algorithm>

#include "base/json.h"

namespace plumb {

// A copy of `object` with that member set, in its old place. A null value removes it.
inline Json with_member(const Json& object, std::string_view key, Json value) {
  Json::Object members = object.members();
  const auto is_named = [&](const auto& member) { return member.first == key; };
  const auto place = std::ranges::find_if(members, is_named) - members.begin();
  std::erase_if(members, is_named);
  if (!value.is_null()) members.emplace(members.begin() + place, key, std::move(value));
  return members;
}

}  // namespace plumb

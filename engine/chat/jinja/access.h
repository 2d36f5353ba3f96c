#pragma once

#include "chat/jinja/value.h"

namespace plumb::jinja {

// `value.name` looks for a method and then for a key; `value[key]` does the reverse. What is not
// there is undefined, but looking into something undefined fails.
Value get_attribute(const Value& value, const Value& name);
Value get_item(const Value& value, const Value& key);

// `value[start:stop:step]`, with none for what is left out.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

// The attribute alone, never the key.
std::optional<Value> find_attribute(const Value& value, const Value& name);

}  // namespace plumb::jinja

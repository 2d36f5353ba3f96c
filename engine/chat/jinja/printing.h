#pragma once

#include <optional>

#include "chat/jinja/value.h"

namespace plumb::jinja {

// Python's str() and repr().
Value to_str(const Value& value);
Value to_repr(const Value& value);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

Value dump_json(const Value& value, const JsonStyle& style);

}  // namespace plumb::jinja

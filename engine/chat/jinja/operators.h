#pragma once

#include "chat/jinja/value.h"

namespace plumb::jinja {

using BinaryOperator = Value (*)(const Value& left, const Value& right);

// Arithmetic, `~`, a comparison, "in" or "not in". Null for any other spelling.
BinaryOperator find_operator(std::string_view spelling);

Value add(const Value& left, const Value& right);
Value modulo(const Value& left, const Value& right);
Value negate(const Value& value);
bool contains(const Value& container, const Value& item);

}  // namespace plumb::jinja

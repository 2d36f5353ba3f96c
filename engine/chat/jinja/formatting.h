#pragma once

#include "chat/jinja/value.h"

namespace plumb::jinja {

// Python's `format % values` and `format.format(...)`.
Value format_percent(const Text& format, const Value& values);
Value format_braces(const Text& format, const Arguments& arguments);

// As printf's "%.*f", "%.*e" or "%.*g", whatever the locale.
std::string format_real(double value, char type, int64_t precision);

// Towards zero. Fails if that does not fit in 64 bits.
int64_t truncate_real(double value);

}  // namespace plumb::jinja

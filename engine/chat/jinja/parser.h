#pragma once

#include <string_view>

#include "chat/jinja/syntax.h"

namespace plumb::jinja {

// The body of a template whose line ends are normalized. `source` must outlive it.
Node parse(std::string_view source);

}  // namespace plumb::jinja

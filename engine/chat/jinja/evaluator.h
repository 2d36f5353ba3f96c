#pragma once

#include <ctime>

#include "chat/jinja/syntax.h"

namespace plumb::jinja {

// The output of a parsed template. Needs a Budget on this thread.
Text render(const Node& body, const Dict& variables, const std::tm& now);

}  // namespace plumb::jinja

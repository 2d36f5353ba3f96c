#pragma once

#include "fuzz/seeds.h"

namespace plumb::fuzz {

// A model's reply, in a file that is named after a family of tool-call syntaxes.
bool parse_tool_calls(const Files& files);
void add_tool_call_seeds(Seeds& seeds);

}  // namespace plumb::fuzz

#pragma once

#include "chat/tools/syntax.h"

namespace plumb {

// Calls from a message's `tool_calls`, as a model would write them. Control tokens stand between
// two control marks; see Conversation::has_control_marks.
std::string write_calls(const Json::Array& calls, const ToolSyntax& syntax,
                        const ControlMarks& marks);

}  // namespace plumb

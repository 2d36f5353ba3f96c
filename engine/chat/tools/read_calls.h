#pragma once

#include "chat/replies/tool_call.h"
#include "chat/tools/cursor.h"
#include "chat/tools/syntax.h"
#include "chat/tools/tool.h"

namespace plumb {

// Reads a call, or a list of calls. If it is malformed or names no offered tool, there are none,
// and the cursor is where that showed. `recipient` is the name from the message's header.
std::vector<ToolCall> read_calls(TextCursor& cursor, const CallSyntax& syntax,
                                 std::span<const Tool> tools, std::string_view recipient = "");

}  // namespace plumb

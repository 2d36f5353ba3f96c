#pragma once

#include <optional>
#include <string>

#include "chat/tools/cursor.h"

// The values in tool calls. Each comes back as JSON text, with its numbers spelled as they were.
namespace plumb {

std::optional<std::string> read_json_value(TextCursor& cursor);

// JSON, or its relatives: Python's literals, and Gemma's, whose keys are bare and whose strings
// stand between `gemma_quote`.
std::optional<std::string> read_literal(TextCursor& cursor, std::string_view gemma_quote);

std::string json_string(std::string_view text);  // Without control marks.

}  // namespace plumb

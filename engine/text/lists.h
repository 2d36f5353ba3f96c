#pragma once

#include "text/chat_template.h"

// The lists that users write, of numbers and of messages.
namespace plumb {

// Integers apart by commas or white space, perhaps in brackets as JSON and Python write them.
Result<std::vector<int64_t>> parse_integers(std::string_view text, std::string_view flag);

// A list of messages; or an object with `messages`, perhaps `tools`, and variables for the
// template.
Result<Conversation> parse_conversation(const std::string& text, const std::string& origin);

}  // namespace plumb

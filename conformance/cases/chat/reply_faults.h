#pragma once

#include "conformance/cases/chat/exchanges.h"

namespace plumb {

// The first way in which a reply is not the expected one, the reason for stopping aside. Blanks
// around the content and the reasoning do not count, nor does the order of arguments. `markers` are
// the model's added tokens.
std::optional<ChatFault> reply_fault(const ChatReply& reply, const ChatReply& expected,
                                     std::span<const std::string> markers);

// For a schema of an object whose properties are all required, and each an enum.
std::optional<ChatFault> schema_fault(std::string_view content, const Json& schema);

std::string in_quotes(std::string_view text);  // Shortened.

}  // namespace plumb

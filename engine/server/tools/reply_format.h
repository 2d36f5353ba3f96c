#pragma once

#include "chat/replies/reply_parser.h"
#include "server/tools/tool_fields.h"

namespace plumb::server {

// The format of a whole chat reply: any reasoning, and then calls or the answer. `answer` is the
// format that `response_format` asks for, or null. The result is null if nothing is enforced.
// Otherwise this narrows `markup` to what the format lets the model write, so that no call can be
// read that was not enforced.
Result<Json> reply_format(const ToolRequest& tools, const Json& answer, ReplyMarkup& markup);

}  // namespace plumb::server

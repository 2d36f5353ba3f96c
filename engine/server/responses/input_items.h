#pragma once

#include "server/responses/responses_request.h"

namespace plumb::server {

// The chat messages for a Responses request's `instructions` and `input`. `names` learns where
// each came from.
Result<Json::Array> messages_of_input(const Json& instructions, const Json& input,
                                      FieldNames& names);

}  // namespace plumb::server

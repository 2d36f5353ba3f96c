#pragma once

#include "base/result.h"
#include "chat/tools/syntax.h"
#include "chat/tools/tool.h"

namespace plumb::server {

// The format of a call's arguments. Those of a tool that is not enforced may be any. A schema that
// cannot be enforced is a finding with its `keyword`.
Result<Json> arguments_format(const Tool& tool, const CallSyntax& syntax);

// `pattern`, with a tool's name and the format of its arguments filled in.
Json pattern_format(std::span<const PatternPart> pattern, const CallSyntax& syntax,
                    std::string_view name = "", const Json& arguments = {});

}  // namespace plumb::server

#pragma once

#include "chat/replies/call_parser.h"
#include "chat/tools/template_tools.h"
#include "server/request_fields.h"

namespace plumb::server {

// docs/tools.md states these.
constexpr size_t most_tools = 512;
constexpr size_t most_tools_bytes = 1 << 20;

// What `tools`, `tool_choice` and `parallel_tool_calls` ask for.
struct ToolRequest {
  Json definitions;  // For the template; null if the model is not to see any.
  OfferedTools offered;
  std::vector<size_t> indices;  // Of the offered tools in `tools`.
  bool is_forced = false;
};

// A model that has no tools, and is not forced to call one, is offered none; `warnings` says so.
Result<ToolRequest> read_tool_fields(RequestFields& fields, const TemplateTools& abilities,
                                     Findings& warnings);

}  // namespace plumb::server

#include "server/tools/tool_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/json_text.h"
#include "base/strings.h"

namespace plumb::server {
namespace {

Result<Tool> tool_in(const Json& given, size_t index) {
  const auto bad = [&](std::string_view member, std::string_view problem) {
    return bad_field(fmt::format("tools[{}].{}", index, member), problem);
  };
  if (given["type"].text() != "function")
    return bad("type", "must be \"function\": the server runs no tools of its own");
  const Json& function = given["function"];
  const std::string_view name = function["name"].text().value_or("");
  if (name.empty() || name.size() > most_name_bytes || !std::ranges::all_of(name, is_name_byte)) {
    return bad(
        "function.name",
        fmt::format("must have 1 to {} bytes, and no space, quote, comma, bracket or backslash",
                    most_name_bytes));
  }
  const Json& description = function["description"];
  if (!description.is_null() && !description.text())
    return bad("function.description", "must be a string");
  const Json& strict = function["strict"];
  if (!strict.is_null() && !strict.boolean())
    return bad("function.strict", "must be true or false");
  Json parameters = function["parameters"];
  if (parameters.is_null())
    parameters = Json::Object{{"type", "object"}, {"additionalProperties", false}};
  if (!parameters.is_object()) return bad("function.parameters", "must be a JSON schema");
  return Tool{std::string(name), std::move(parameters), strict.boolean() == true};
}

Result<std::vector<Tool>> tools_in(const Json& given) {
  if ((!given.is_null() && !given.is_array()) || given.items().size() > most_tools ||
      to_json_text(given).size() > most_tools_bytes) {
    return bad_field("tools", fmt::format("must be a list of at most {} tools, in at most {}",
                                          most_tools, format_byte_size(most_tools_bytes)));
  }
  std::vector<Tool> tools;
  for (const Json& each : given.items()) {
    Tool tool = TRY(tool_in(each, tools.size()));
    if (std::ranges::count(tools, tool.name, &Tool::name) != 0) {
      return bad_field(fmt::format("tools[{}].function.name", tools.size()),
                       "is that of an earlier tool");
    }
    tools.push_back(std::move(tool));
  }
  return tools;
}

struct ToolChoice {
  std::string_view mode;
  std::optional<std::set<std::string_view>> names = {};  // If only some are allowed.
};

Result<ToolChoice> tool_choice_in(const Json& given, std::span<const Tool> tools) {
  const auto type = given["type"].text();
  const Json& allowed = given["allowed_tools"];
  ToolChoice choice{given.is_null() ? "auto" : given.text().value_or("")};
  if (type == "function") choice.mode = "required";
  if (type == "allowed_tools") choice.mode = allowed["mode"].text().value_or("");
  if (choice.mode != "none" && choice.mode != "auto" && choice.mode != "required") {
    return bad_field("tool_choice", R"(must be "none", "auto", "required", or )"
                                    R"({"type": "function", "function": {"name": ...}})");
  }
  if (given.is_object()) {
    choice.names.emplace();
    for (const Json& each :
         type == "function" ? std::span(&given, 1) : std::span(allowed["tools"].items())) {
      const std::string_view name = each["function"]["name"].text().value_or("");
      if (std::ranges::count(tools, name, &Tool::name) == 0)
        return bad_field("tool_choice", "names a function that is not in 'tools'");
      choice.names->insert(name);
    }
  }
  if (choice.mode == "required" && (choice.names ? choice.names->empty() : tools.empty()))
    return bad_field("tool_choice", "requires a call, but there is no tool");
  return choice;
}

}  // namespace

Result<ToolRequest> read_tool_fields(RequestFields& fields, const TemplateTools& abilities,
                                     Findings& warnings) {
  const Json& definitions = fields.take("tools");
  const Json& given_choice = fields.take("tool_choice");
  ToolRequest request;
  request.offered.is_parallel =
      TRY(fields.flag("parallel_tool_calls", true)) && given_choice["type"].text() != "function";
  if (given_choice.text() == "none") return request;
  std::vector<Tool> tools = TRY(tools_in(definitions));
  const ToolChoice choice = TRY(tool_choice_in(given_choice, tools));
  if (tools.empty() || choice.mode == "none") return request;
  request.is_forced = choice.mode == "required";
  if (!abilities.has_syntax && !request.is_forced) {
    warnings.push_back(
        warning(Code::tools_ignored,
                abilities.shows_definitions
                    ? "the chat template's syntax for tool calls is unknown, so the model was not "
                      "told of the tools"
                    : "the chat template has no tools, so the model was not told of them",
                {{"tools", tools.size()}}));
    return request;
  }
  for (size_t i = 0; i < tools.size(); ++i) {
    if (choice.names && !choice.names->contains(tools[i].name)) continue;
    tools[i].is_enforced |= request.is_forced;
    request.offered.tools.push_back(std::move(tools[i]));
    request.indices.push_back(i);
  }
  request.definitions = definitions;
  request.offered.syntaxes = abilities.family();
  return request;
}

}  // namespace plumb::server

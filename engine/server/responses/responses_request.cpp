#include "server/responses/responses_request.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "server/request_fields.h"
#include "server/responses/input_items.h"

namespace plumb::server {
namespace {

// These are translated, or do not bear on a reply. All others go to the chat request as they are.
constexpr std::string_view own_fields[] = {"input",
                                           "instructions",
                                           "tools",
                                           "tool_choice",
                                           "text",
                                           "reasoning",
                                           "max_output_tokens",
                                           "store",
                                           "background",
                                           "include",
                                           "truncation",
                                           "max_tool_calls",
                                           "top_logprobs",
                                           "stream_options",
                                           "prompt_cache_retention",
                                           "prompt_cache_options",
                                           "client_metadata"};

// Chat's fields that Responses has another name for, or that a response has no place for.
constexpr std::string_view chat_only_fields[] = {
    "messages",        "system",           "n",
    "logprobs",        "max_tokens",       "max_completion_tokens",
    "response_format", "reasoning_effort", "functions",
    "function_call",   "return_token_ids"};

Status refuse_stored_state(RequestFields& fields) {
  for (const char* name : {"previous_response_id", "conversation"}) {
    if (!fields.take(name).is_null()) {
      return bad_field(
          name,
          "is not supported: this server stores nothing, so send all earlier items in 'input'");
    }
  }
  if (!fields.take("prompt").is_null())
    return bad_field("prompt", "is not supported: this server stores no prompts; use 'input'");
  if (TRY(fields.flag("background")))
    return bad_field("background",
                     "is not supported: this server stores no response to ask for later");
  TRY(fields.flag("store"));
  return {};
}

Status check_own_fields(RequestFields& fields) {
  TRY(refuse_stored_state(fields));
  for (const std::string_view name : chat_only_fields) {
    if (!fields.take(name).is_null())
      return bad_field(name, "is a field of /v1/chat/completions, and not of this route");
  }
  for (const char* name : {"text", "reasoning"}) {
    const Json& value = fields.take(name);
    if (!value.is_null() && !value.is_object()) return bad_field(name, "must be an object");
  }
  const auto names_logprobs = [](const Json& each) {
    return each.text() == "message.output_text.logprobs";
  };
  if (std::ranges::any_of(fields.take("include").items(), names_logprobs))
    return bad_field("include", "asks for logprobs, which only /v1/chat/completions gives");
  return fields.expect_neutral("top_logprobs", 0);
}

// {"type": T, rest} becomes {"type": T, T: {rest}}.
Json nested_under_type(const Json& flat) {
  const std::string type(flat["type"].text().value_or(""));
  Json::Object rest = flat.members();
  std::erase_if(rest,
                [](const auto& each) { return each.first == "type" || each.second.is_null(); });
  return Json::Object{{"type", type}, {type, std::move(rest)}};
}

Result<Json> chat_tools_of(const Json& tools, FieldNames& names) {
  if (!tools.is_array()) return tools;
  Json::Array nested;
  nested.reserve(tools.items().size());
  for (const Json& tool : tools.items()) {
    const std::string field = fmt::format("tools[{}]", nested.size());
    if (tool["type"].text() != "function") {
      return bad_field(field + ".type",
                       "must be function: this server has no built-in tools, and runs none");
    }
    names.add(field + ".function", field);
    nested.push_back(nested_under_type(tool));
  }
  return Json(std::move(nested));
}

Result<Json> chat_tool_choice_of(const Json& choice) {
  if (!choice.is_object()) return choice;
  if (choice["type"].text() == "function") return nested_under_type(choice);
  if (choice["type"].text() != "allowed_tools")
    return bad_field("tool_choice", "must be none, auto, required, a function, or allowed_tools");
  Json::Array tools(choice["tools"].items().size());
  std::ranges::transform(choice["tools"].items(), tools.begin(), nested_under_type);
  return nested_under_type(Json::Object{
      {"type", "allowed_tools"}, {"mode", choice["mode"]}, {"tools", std::move(tools)}});
}

Result<Json> chat_body_of(const Json& body, FieldNames& names) {
  RequestFields fields(body);
  TRY(check_own_fields(fields));
  Json::Object chat;
  for (const auto& member : body.members()) {
    if (std::ranges::count(own_fields, member.first) == 0 && !member.second.is_null())
      chat.push_back(member);
  }
  const auto add = [&](const char* name, const char* own, Json value) {
    names.add(name, own);
    if (!value.is_null()) chat.emplace_back(name, std::move(value));
  };
  const Json& format = body["text"]["format"];
  add("messages", "input", TRY(messages_of_input(body["instructions"], body["input"], names)));
  add("tools", "tools", TRY(chat_tools_of(body["tools"], names)));
  add("tool_choice", "tool_choice", TRY(chat_tool_choice_of(body["tool_choice"])));
  add("response_format", "text.format",
      format["type"].text() == "json_schema" ? nested_under_type(format) : format);
  add("reasoning_effort", "reasoning.effort", body["reasoning"]["effort"]);
  add("max_completion_tokens", "max_output_tokens", body["max_output_tokens"]);
  names.add("tool_choice.function", "tool_choice");
  names.add("response_format.json_schema", "text.format");
  return Json(std::move(chat));
}

Json::Object settings_to_echo(const Json& body, const Sampling& sampling) {
  const auto given_or = [&](const Json& given, const Json& otherwise) {
    return given.is_null() ? otherwise : given;
  };
  const Json format = given_or(body["text"]["format"], Json::Object{{"type", "text"}});
  return {{"instructions", body["instructions"]},
          {"max_output_tokens", body["max_output_tokens"]},
          {"metadata", given_or(body["metadata"], Json::Object())},
          {"parallel_tool_calls", given_or(body["parallel_tool_calls"], true)},
          {"reasoning", Json::Object{{"effort", body["reasoning"]["effort"]}, {"summary", Json()}}},
          {"text", Json::Object{{"format", format}}},
          {"tool_choice", given_or(body["tool_choice"], "auto")},
          {"tools", given_or(body["tools"], Json::Array())},
          {"temperature", sampling.temperature},
          {"top_p", sampling.top_p},
          {"seed", sampling.seed},
          {"previous_response_id", Json()},
          {"background", false},
          {"store", false},
          {"truncation", "disabled"}};
}

}  // namespace

Finding FieldNames::translated(Finding fault) const {
  const std::string param(fault.evidence["param"].text().value_or(""));
  const std::pair<std::string, std::string>* best = nullptr;
  for (const auto& each : names_) {
    const size_t size = each.first.size();
    if (!param.starts_with(each.first)) continue;
    if (size < param.size() && param[size] != '.' && param[size] != '[') continue;
    if (best == nullptr || size > best->first.size()) best = &each;
  }
  if (best == nullptr) return fault;
  const std::string own = best->second + param.substr(best->first.size());
  if (const size_t at = fault.message.find("'" + param + "'"); at != std::string::npos)
    fault.message.replace(at + 1, param.size(), own);
  Json::Object evidence = fault.evidence.members();
  for (auto& [name, value] : evidence) {
    if ((name == "param" || name == "file") && value.text() == param) value = own;
  }
  fault.evidence = std::move(evidence);
  return fault;
}

Result<ResponsesRequest> parse_responses_request(std::string_view body, const ServedModel& served,
                                                 uint64_t fresh_seed, const Sender& sender) {
  const Json json = TRY(parse_body(body));
  ResponsesRequest request;
  const std::string chat_body = to_json_text(TRY(chat_body_of(json, request.names)));
  Result<ApiRequest> chat = parse_request(Route::chat, chat_body, served, fresh_seed, sender);
  if (!chat.ok()) return request.names.translated(chat.finding());
  request.chat = chat.take();
  request.echoed = settings_to_echo(json, request.chat.job.sampling);
  return request;
}

}  // namespace plumb::server

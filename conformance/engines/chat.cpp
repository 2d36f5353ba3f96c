#include "conformance/engines/chat.h"

#include "base/json_text.h"

namespace plumb {
namespace {

constexpr uint64_t most_replied_calls = 256;

Json with_member(const Json& object, std::string_view name, const Json& value) {
  Json::Object members = object.members();
  for (auto& member : members) {
    if (member.first == name) member.second = value;
  }
  return members;
}

Status append_text(const Json& value, std::string& text) {
  if (!value.is_null() && !value.text())
    return bad_reply("has something else where a string belongs", value);
  text += value.text().value_or("");
  return {};
}

Result<Json::Array> answers_to(const Endpoint& server, std::string_view path, Json::Object body,
                               bool streams) {
  body.emplace_back("stream", streams);
  if (streams) return server.post_for_events(path, body);
  return Json::Array(1, TRY(server.post(path, body)));
}

void add_openai_fields(const ChatRequest& request, Json::Object& body) {
  body.insert(body.end(),
              {{"messages", request.messages},
               {"max_tokens", request.steps},
               {"temperature", 0},
               {"chat_template_kwargs", Json::Object{{"enable_thinking", request.thinking}}}});
  if (!request.tools.empty())
    body.insert(body.end(), {{"tools", request.tools}, {"parallel_tool_calls", true}});
  if (request.wants_top_logprobs)
    body.insert(body.end(), {{"logprobs", true}, {"top_logprobs", 20}});
  if (request.schema.is_null()) return;
  const Json named = Json::Object{{"name", "reply"}, {"strict", true}, {"schema", request.schema}};
  body.emplace_back("response_format",
                    Json::Object{{"type", "json_schema"}, {"json_schema", named}});
}

// Deltas are joined as OpenAI's own clients join them: by index, and every string appended.
Status add_openai_choice(const Json& choice, bool streams, ChatReply& reply) {
  const Json& message = choice[streams ? "delta" : "message"];
  if (!streams && !message.is_object()) return bad_reply("lacks its message", choice);
  TRY(append_text(message["content"], reply.content));
  const Json& reasoning = message["reasoning_content"];
  TRY(append_text(reasoning.is_null() ? message["reasoning"] : reasoning, reply.reasoning));
  for (const Json& part : message["tool_calls"].items()) {
    const uint64_t index =
        streams ? part["index"].count().value_or(most_replied_calls) : reply.calls.size();
    if (index >= most_replied_calls) return bad_reply("has a call without a sound index", part);
    if (index >= reply.calls.size()) reply.calls.resize(static_cast<size_t>(index) + 1);
    ToolCall& call = reply.calls[static_cast<size_t>(index)];
    if (part["id"].text() != call.id) TRY(append_text(part["id"], call.id));
    TRY(append_text(part["function"]["name"], call.name));
    TRY(append_text(part["function"]["arguments"], call.arguments));
  }
  if (const auto reason = choice["finish_reason"].text()) reply.finish_reason = *reason;
  const Json::Array& steps = choice["logprobs"]["content"].items();
  if (!steps.empty() && reply.best.empty()) reply.best = TRY(best_in(steps.front()));
  return {};
}

void add_ollama_fields(const ChatRequest& request, Json::Object& body) {
  Json::Array messages = with_parsed_arguments(request.messages);
  for (Json& message : messages) {
    if (message["role"].text() != "tool") continue;
    Json::Object named = message.members();
    named.emplace_back("tool_name", message["name"]);
    message = std::move(named);
  }
  body.insert(body.end(), {{"messages", std::move(messages)}, {"think", request.thinking}});
  if (!request.tools.empty()) body.emplace_back("tools", request.tools);
  if (!request.schema.is_null()) body.emplace_back("format", request.schema);
}

std::optional<std::string> text_if_any(const Json& value) {
  return value.text() ? std::optional(std::string(*value.text())) : std::nullopt;
}

}  // namespace

Json::Array with_parsed_arguments(const Json::Array& messages) {
  Json::Array changed = messages;
  for (Json& message : changed) {
    Json::Array calls = message["tool_calls"].items();
    for (Json& call : calls) {
      const Json& function = call["function"];
      const Result<Json> parsed = parse_json(function["arguments"].text().value_or(""), "call");
      if (parsed.ok())
        call = with_member(call, "function", with_member(function, "arguments", *parsed));
    }
    message = with_member(message, "tool_calls", calls);
  }
  return changed;
}

Result<ChatReply> openai_chat(const Endpoint& server, const ChatRequest& request,
                              Json::Object body) {
  add_openai_fields(request, body);
  const Json::Array answers =
      TRY(answers_to(server, "/v1/chat/completions", std::move(body), request.streams));
  ChatReply reply;
  for (const Json& answer : answers) {
    if (const auto count = answer["usage"]["prompt_tokens"].count()) reply.prompt_tokens = count;
    const Json::Array& choices = answer["choices"].items();
    if (choices.empty() && !request.streams) return bad_reply("lacks a choice", answer);
    if (!choices.empty()) TRY(add_openai_choice(choices.front(), request.streams, reply));
  }
  return reply;
}

Result<std::optional<std::string>> openai_chat_prompt(const Endpoint& server,
                                                      const ChatRequest& request,
                                                      Json::Object body) {
  add_openai_fields(request, body);
  const Result<Json> answer = server.post("/apply-template", body);
  if (answer.ok()) return text_if_any((*answer)["prompt"]);
  // If the conversation is at fault, the chat route will say so too.
  if (answer.finding().evidence["http_status"].count()) return std::nullopt;
  return answer.status();
}

Result<ChatReply> ollama_chat(const Endpoint& server, const ChatRequest& request,
                              Json::Object body) {
  add_ollama_fields(request, body);
  const Json::Array answers =
      TRY(answers_to(server, "/api/chat", std::move(body), request.streams));
  ChatReply reply;
  for (const Json& answer : answers) {
    const Json& message = answer["message"];
    if (!message.is_object()) return bad_reply("lacks its message", answer);
    TRY(append_text(message["content"], reply.content));
    TRY(append_text(message["thinking"], reply.reasoning));
    for (const Json& each : message["tool_calls"].items()) {
      if (reply.calls.size() == most_replied_calls) return bad_reply("has too many calls");
      ToolCall& call = reply.calls.emplace_back();
      call.arguments = to_json_text(each["function"]["arguments"]);
      TRY(append_text(each["function"]["name"], call.name));
      TRY(append_text(each["id"], call.id));
    }
    if (const auto reason = answer["done_reason"].text()) reply.finish_reason = *reason;
    if (const auto count = answer["prompt_eval_count"].count()) reply.prompt_tokens = count;
  }
  // Its own API has no reason for calls.
  if (reply.finish_reason == "stop" && !reply.calls.empty()) reply.finish_reason = "tool_calls";
  return reply;
}

Result<std::optional<std::string>> ollama_chat_prompt(const Endpoint& server,
                                                      const ChatRequest& request,
                                                      Json::Object body) {
  add_ollama_fields(request, body);
  body.insert(body.end(), {{"stream", false}, {"_debug_render_only", true}});
  const Json answer = TRY(server.post("/api/chat", body));
  return text_if_any(answer["_debug_info"]["rendered_template"]);
}

}  // namespace plumb

#include "chat/tools/fit_conversation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/hash.h"
#include "base/json_members.h"
#include "base/json_text.h"
#include "chat/tools/write_calls.h"

namespace plumb {
namespace {

constexpr size_t short_id_bytes = 9;

std::string_view text_in(const Json& value) { return value.text().value_or(""); }

std::string joined(std::string_view first, std::string_view between, std::string_view second) {
  return fmt::format("{}{}{}", first, first.empty() || second.empty() ? "" : between, second);
}

bool is_result(const Json& message) { return message["role"].text() == "tool"; }

Json with_short_id(const Json& object, std::string_view key) {
  const std::string_view id = text_in(object[key]);
  const auto is_plain = [](uint8_t byte) { return std::isalnum(byte) != 0; };
  if (id.size() == short_id_bytes && std::ranges::all_of(id, is_plain)) return object;
  return with_member(object, key, short_call_id(hash_bytes(std::as_bytes(std::span(id)))));
}

// Some templates show the tool's name with its result, and clients send only the call's id.
void name_results(Json::Array& messages) {
  std::map<std::string, Json, std::less<>> names;
  for (Json& message : messages) {
    for (const Json& call : message["tool_calls"].items())
      names[std::string(text_in(call["id"]))] = call["function"]["name"];
    const auto found = names.find(text_in(message["tool_call_id"]));
    if (is_result(message) && message["name"].is_null() && found != names.end())
      message = with_member(message, "name", found->second);
  }
}

void give_named_ids(Json::Array& messages) {
  std::map<std::string, std::string, std::less<>> ids;
  size_t index = 0;
  for (Json& message : messages) {
    if (const auto found = ids.find(text_in(message["tool_call_id"]));
        is_result(message) && found != ids.end())
      message = with_member(message, "tool_call_id", found->second);
    Json::Array calls = message["tool_calls"].items();
    for (Json& call : calls) {
      std::string& id = ids[std::string(text_in(call["id"]))];
      id = fmt::format("functions.{}:{}", text_in(call["function"]["name"]), index++);
      call = with_member(call, "id", id);
    }
    if (!calls.empty()) message = with_member(message, "tool_calls", std::move(calls));
  }
}

// Gives each call a message of its own, followed by its result.
Json::Array with_one_call_each(const Json::Array& messages) {
  Json::Array all;
  for (size_t i = 0; i < messages.size();) {
    const Json& message = messages[i++];
    const Json::Array& calls = message["tool_calls"].items();
    if (calls.size() < 2) {
      all.push_back(message);
      continue;
    }
    std::multimap<std::string_view, const Json*> results;
    for (; i < messages.size() && is_result(messages[i]); ++i)
      results.emplace(text_in(messages[i]["tool_call_id"]), &messages[i]);
    for (const Json& call : calls) {
      const Json& base = &call == calls.data() ? message : chat_message("assistant", "");
      all.push_back(with_member(base, "tool_calls", Json::Array(1, call)));
      const auto [result, end] = results.equal_range(text_in(call["id"]));
      if (result != end) all.push_back(*results.extract(result).mapped());
    }
    for (const auto& [id, result] : results) all.push_back(*result);
  }
  return all;
}

Json with_fitting_calls(Json message, const TemplateTools& abilities) {
  Json::Array calls = message["tool_calls"].items();
  const std::string content(text_in(message["content"]));
  for (Json& call : calls) {
    if (abilities.needs_short_ids) call = with_short_id(call, "id");
    const Json& function = call["function"];
    Json arguments = function["arguments"];
    if (arguments.is_null() || arguments.text().has_value() == abilities.needs_arguments_as_text)
      continue;
    // A text that is left here is not a JSON object.
    arguments = arguments.text() ? Json(Json::Object{{"arguments", arguments}})
                                 : Json(to_json_text(arguments));
    call = with_member(call, "function", with_member(function, "arguments", arguments));
  }
  if (!abilities.shows_calls) {
    const std::string written = write_calls(calls, *abilities.syntax, abilities.marks);
    return with_member(with_member(message, "tool_calls", {}), "content",
                       joined(content, "\n", written));
  }
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    if (!abilities.refuses_text_beside_reasoning || !message[key].text()) continue;
    message = with_member(with_member(message, key, joined(text_in(message[key]), "\n\n", content)),
                          "content", "");
  }
  return with_member(message, "tool_calls", std::move(calls));
}

// Many templates want user and assistant to take turns, so results in a row make one message.
Json::Array with_results_from_user(const Json::Array& messages) {
  Json::Array all;
  std::string results;
  for (const Json& message : messages) {
    if (is_result(message) && message["content"].text()) {
      results += fmt::format("{}<tool_response>\n{}\n</tool_response>", results.empty() ? "" : "\n",
                             text_in(message["content"]));
      continue;
    }
    const bool joins = message["role"].text() == "user" && message["content"].text();
    if (!results.empty() && !joins) all.push_back(chat_message("user", results));
    if (is_result(message)) {  // It has images.
      all.push_back(with_member(message, "role", "user"));
      results.clear();
      continue;
    }
    all.push_back(joins ? with_member(message, "content",
                                      joined(results, "\n\n", text_in(message["content"])))
                        : message);
    results.clear();
  }
  if (!results.empty()) all.push_back(chat_message("user", results));
  return all;
}

Json with_descriptions(const Json& tool) {
  Json function = tool["function"];
  if (function["description"].is_null()) function = with_member(function, "description", "");
  if (function["parameters"].is_null()) {
    function = with_member(function, "parameters",
                           Json::Object{{"type", "object"}, {"properties", Json::Object()}});
  }
  return with_member(tool, "function", std::move(function));
}

void describe_in_system_message(Conversation& conversation, const TemplateTools& abilities,
                                const Vocabulary& vocabulary) {
  std::string text = "You can call these tools:\n";
  for (const Json& tool : conversation.tools.items()) text += to_json_text(tool["function"]) + "\n";
  const Json::Object function = {{"name", "tool_name"},
                                 {"arguments", Json::Object{{"argument_name", "value"}}}};
  const Json::Array example(1, Json::Object{{"id", short_call_id(1)}, {"function", function}});
  if (abilities.syntax->header.empty())
    text +=
        "\nWrite a call like this:\n" + write_calls(example, *abilities.syntax, abilities.marks);

  Json::Array& messages = conversation.messages;
  const auto role = messages.front()["role"].text();
  if (role != "system" && role != "developer")
    messages.insert(messages.begin(),
                    chat_message("system", vocabulary.default_system.value_or("")));
  messages.front() = with_member(messages.front(), "content",
                                 joined(text_in(messages.front()["content"]), "\n\n", text));
  conversation.tools = {};
}

}  // namespace

void fit_to_template(Conversation& conversation, const TemplateTools& abilities,
                     const Vocabulary& vocabulary) {
  Json::Array& messages = conversation.messages;
  conversation.has_control_marks = !abilities.marks.names().empty();
  name_results(messages);
  if (abilities.needs_named_ids) give_named_ids(messages);
  if (abilities.shows_calls && !abilities.shows_several_calls)
    messages = with_one_call_each(messages);
  for (Json& message : messages) {
    if (!message["tool_calls"].items().empty()) message = with_fitting_calls(message, abilities);
    if (is_result(message) && abilities.needs_short_ids)
      message = with_short_id(message, "tool_call_id");
  }
  if (!abilities.shows_results) messages = with_results_from_user(messages);

  if (conversation.tools.items().empty()) return;
  if (!abilities.shows_definitions) {
    describe_in_system_message(conversation, abilities, vocabulary);
  } else if (abilities.needs_descriptions) {
    Json::Array tools = conversation.tools.items();
    for (Json& tool : tools) tool = with_descriptions(tool);
    conversation.tools = std::move(tools);
  }
}

std::string short_call_id(uint64_t bits) {
  constexpr std::string_view digits =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::string id;
  for (; id.size() < short_id_bytes; bits /= digits.size())
    id += digits[static_cast<size_t>(bits % digits.size())];
  return id;
}

}  // namespace plumb

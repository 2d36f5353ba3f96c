#include "chat/conversation_json.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "chat/image_parts.h"

namespace plumb {
namespace {

Finding bad_member(std::string_view name, std::string_view problem) {
  return failure(Code::bad_request, fmt::format("'{}' {}", name, problem), {{"param", name}});
}

Result<std::string> text_of_content(const Json& content, const std::string& field) {
  if (const auto text = content.text()) return std::string(*text);
  if (content.items().empty())
    return bad_member(field, "must be a string, or a list of text parts");
  std::string joined;
  for (const Json& part : content.items()) {
    const std::optional<std::string_view> text = part["text"].text();
    if (part["type"].text() != "text" || !text)
      return bad_member(field, "has a part that is not text, and only text is supported");
    joined.append(joined.empty() ? "" : "\n").append(*text);
  }
  return joined;
}

bool names_an_image(const Json& part) {
  const auto type = part["type"].text();
  return type == "image" || type == "image_url" || type == "input_image";
}

// OpenAI and transformers each have several spellings.
std::string_view source_of_image(const Json& part) {
  for (const Json* source : {&part["image_url"]["url"], &part["image_url"], &part["url"],
                             &part["path"], &part["image"]}) {
    if (source->text()) return *source->text();
  }
  return "";
}

Result<Json> content_with_images(const Json& content, const std::string& field) {
  Json::Array parts;
  for (const Json& part : content.items()) {
    if (names_an_image(part)) {
      const std::string_view source = source_of_image(part);
      const bool is_bare = part["type"].text() == "image" && part.members().size() == 1;
      if (source.empty() && !is_bare) return bad_member(field, "has an image without a url");
      parts.push_back(image_part(source));
    } else if (part["type"].text() == "text" && part["text"].text()) {
      parts.push_back(text_part(*part["text"].text()));
    } else {
      return bad_member(field, "has a part that is neither text nor an image");
    }
  }
  return Json(std::move(parts));
}

// Many templates skip a message whose role they do not know.
Result<std::string_view> role_of_message(const Json& message, const std::string& field,
                                         const ChatTemplate& chat_template) {
  constexpr std::string_view usual[] = {"system", "user", "assistant", "tool"};
  const std::string_view role = message["role"].text().value_or("");
  if (std::ranges::count(usual, role) != 0 || chat_template.names_role(role)) return role;
  if (role == "developer") return usual[0];
  return bad_member(field,
                    "must be system, developer, user, assistant, tool, or a role that the chat "
                    "template names");
}

bool can_lack_content(const Json& message) {
  const auto has = [&](const char* key) { return !message[key].is_null(); };
  return message["role"].text() == "assistant" &&
         (!message["tool_calls"].items().empty() || has("function_call") ||
          has("reasoning_content") || has("reasoning") || has("thinking"));
}

// The API has a call's arguments in a string, and templates want the object.
Result<Json> plain_call(const Json& call, const std::string& field) {
  const Json& function = call["function"];
  if (!function["name"].text()) return call;  // transformers also takes other shapes.
  Json arguments = function["arguments"];
  if (arguments.is_null() || trimmed(arguments.text().value_or("{}")).empty()) {
    arguments = Json::Object();
  } else if (const auto text = arguments.text()) {
    // Broken arguments stay text: refusing them would end the conversation for good.
    Result<Json> parsed = parse_json(*text, field);
    if (parsed.ok() && parsed->is_object()) arguments = parsed.take();
  }
  if (!arguments.is_object() && !arguments.text())
    return bad_member(field + ".function.arguments", "must be a JSON object, or its text");
  Json::Object plain = call.members();
  for (auto& [key, value] : plain) {
    if (key == "function")
      value = Json::Object{{"name", function["name"]}, {"arguments", arguments}};
  }
  return Json(std::move(plain));
}

Result<Json> plain_calls(const Json& calls, const std::string& field) {
  if (!calls.is_array()) return bad_member(field, "must be a list");
  Json::Array plain = calls.items();
  for (size_t i = 0; i < plain.size(); ++i)
    plain[i] = TRY(plain_call(calls.items()[i], fmt::format("{}[{}]", field, i)));
  return Json(std::move(plain));
}

// What else a message has, such as a name, is for the template to use.
Result<Json> plain_message(const Json& message, size_t index, const ChatTemplate& chat_template,
                           ImageParts images) {
  const std::string field = fmt::format("messages[{}]", index);
  const std::string_view role = TRY(role_of_message(message, field + ".role", chat_template));
  const Json& given = message["content"];
  Json content = "";
  if (images == ImageParts::read && std::ranges::any_of(given.items(), names_an_image)) {
    content = TRY(content_with_images(given, field + ".content"));
  } else if (!(given.is_null() && can_lack_content(message)) &&
             !(given.is_array() && given.items().empty() &&
               (role == "tool" || can_lack_content(message)))) {
    content = TRY(text_of_content(given, field + ".content"));
  }
  Json::Object plain = {{"role", role}};
  plain.emplace_back("content", std::move(content));
  for (const auto& [key, value] : message.members()) {
    if (key == "role" || key == "content" || value.is_null()) continue;
    if (key != "tool_calls") {
      plain.emplace_back(key, value);
    } else if (Json calls = TRY(plain_calls(value, field + ".tool_calls"));
               !calls.items().empty()) {
      plain.emplace_back(key, std::move(calls));
    }
  }
  return Json(std::move(plain));
}

Status set_template_variable(const std::string& name, const Json& value,
                             Conversation& conversation) {
  if (name == "messages") return bad_member("chat_template_kwargs", "may not hold 'messages'");
  if (name == "add_generation_prompt") {
    if (!value.is_null() && !value.boolean()) return bad_member(name, "must be true or false");
    conversation.add_generation_prompt =
        value.boolean().value_or(conversation.add_generation_prompt);
  } else if (name == "tools") {
    if (!value.is_null() && !value.is_array()) return bad_member(name, "must be a list");
    conversation.tools = value;
  } else {
    conversation.variables.emplace_back(name, value);
  }
  return {};
}

// Some templates read OpenAI's levels, and others have only a switch.
Status set_reasoning_effort(const Json& effort, Conversation& conversation) {
  if (effort.is_null()) return {};
  if (effort.text().value_or("").empty())
    return bad_member("reasoning_effort", "must be a level, such as none, low, medium or high");
  conversation.variables.emplace_back("reasoning_effort", effort);
  conversation.variables.emplace_back("enable_thinking", effort.text() != "none");
  return {};
}

Result<Conversation> conversation_of_file(const Json& json, std::string_view file,
                                          const ChatTemplate& chat_template, Findings& warnings) {
  if (!json.is_object())
    return read_conversation(Json::Object{{"messages", json}}, chat_template, ImageParts::read);
  Conversation conversation = TRY(read_conversation(json, chat_template, ImageParts::read));
  Json::Array unread;
  for (const auto& [name, value] : json.members()) {
    if (std::ranges::count(conversation_fields, name) != 0) continue;
    TRY(set_template_variable(name, value, conversation));
    const bool is_empty = value.is_null() || (value.is_array() && value.items().empty());
    if (!is_empty && name != "model" && unread.size() < 16 && !chat_template.mentions(name))
      unread.emplace_back(shortened(name, 80));
  }
  if (!unread.empty()) {
    warnings.push_back(warning(Code::unknown_setting,
                               "the conversation has fields that the chat template does not read",
                               {{"file", file}, {"fields", std::move(unread)}},
                               "take them out; sampling is set with flags, such as --temperature"));
  }
  return conversation;
}

}  // namespace

Result<Conversation> read_conversation(const Json& object, const ChatTemplate& chat_template,
                                       ImageParts images) {
  Conversation conversation;
  const Json::Array& messages = object["messages"].items();
  if (messages.empty()) return bad_member("messages", "must be a list of at least one message");
  if (const Json& system = object["system"]; !system.is_null()) {
    const std::string text = TRY(text_of_content(system, "system"));
    conversation.messages.push_back(chat_message("system", text));
  }
  for (size_t i = 0; i < messages.size(); ++i)
    conversation.messages.push_back(TRY(plain_message(messages[i], i, chat_template, images)));

  const Json& variables = object["chat_template_kwargs"];
  if (!variables.is_null() && !variables.is_object())
    return bad_member("chat_template_kwargs", "must be an object");
  TRY(set_template_variable("add_generation_prompt", object["add_generation_prompt"],
                            conversation));
  TRY(set_reasoning_effort(object["reasoning_effort"], conversation));
  for (const auto& [name, value] : variables.members())
    TRY(set_template_variable(name, value, conversation));
  return conversation;
}

Result<Conversation> parse_conversation(std::string_view text, std::string_view file,
                                        const ChatTemplate& chat_template, Findings& warnings) {
  const Json json = TRY(parse_json(text, file));
  Result<Conversation> conversation = conversation_of_file(json, file, chat_template, warnings);
  if (conversation.ok()) return conversation;
  const Finding& fault = conversation.finding();
  return failure(Code::bad_usage, "in --messages, " + fault.message,
                 {{"file", file}, {"param", fault.evidence["param"]}},
                 R"(write it as [{"role": "user", "content": "Hello"}])");
}

}  // namespace plumb

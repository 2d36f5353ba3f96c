#include "chat/chat_variables.h"

#include <algorithm>

#include "chat/replies/control_marks.h"

namespace plumb {
namespace {

jinja::Text text_with_control_tokens(std::string_view marked) {
  jinja::Text text;
  for (bool from_input = true; !marked.empty(); from_input = !from_input) {
    const std::string_view part = marked.substr(0, marked.find(control_mark));
    text.append(part, from_input);
    marked.remove_prefix(std::min(marked.size(), part.size() + 1));
  }
  return text;
}

jinja::Value template_value(const Json& json, bool from_input, bool has_marks = false) {
  using jinja::Value;
  const jinja::RecursionGuard descent;
  if (const auto boolean = json.boolean()) return Value::boolean(*boolean);
  if (const auto count = json.count()) return Value::count(*count);
  if (const auto integer = json.integer()) return Value::integer(*integer);
  if (const auto number = json.number()) return Value::real(*number);
  if (const auto text = json.text())
    return has_marks ? text_with_control_tokens(*text) : jinja::Text(*text, from_input);
  if (json.is_array()) {
    jinja::Items items;
    for (const Json& item : json.items()) items.push(template_value(item, from_input, has_marks));
    return items;
  }
  if (!json.is_object()) return Value::none();
  jinja::Dict dict;
  for (const auto& [key, member] : json.members()) {
    dict.set(jinja::Text(key, from_input), template_value(member, from_input, has_marks));
  }
  return dict;
}

// Templates build control tokens from roles and settings, as in '<|' + role + '|>'. So one that is
// a single word counts as the template's own text.
bool is_single_word(const Json& json) {
  constexpr std::string_view word_bytes =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  return json.text() && json.text()->find_first_not_of(word_bytes) == std::string_view::npos;
}

// Templates look for a message's reasoning under different names.
const Json* reasoning_of(const Json& message) {
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    if (const Json& reasoning = message[key]; !reasoning.is_null()) return &reasoning;
  }
  return nullptr;
}

jinja::Value message_value(const Json& message, bool has_marks) {
  jinja::Dict dict;
  const Json* reasoning = reasoning_of(message);
  if (reasoning != nullptr) dict.set(jinja::Text("thinking"), template_value(*reasoning, true));
  for (const auto& [key, member] : message.members()) {
    if (member.is_null()) continue;
    const bool is_label = key == "role" && is_single_word(member);
    dict.set(jinja::Text(key, true),
             template_value(member, !is_label, has_marks && key == "content"));
  }
  if (reasoning != nullptr) {
    dict.set(jinja::Text("reasoning_content"), template_value(*reasoning, true));
  }
  return dict;
}

}  // namespace

jinja::Dict chat_variables(const Conversation& conversation) {
  using jinja::Text;
  using jinja::Value;
  jinja::Dict variables;
  variables.set(Text("documents"), Value::none());
  if (conversation.bos_token) variables.set(Text("bos_token"), Text(*conversation.bos_token));
  if (conversation.eos_token) variables.set(Text("eos_token"), Text(*conversation.eos_token));
  for (const auto& [name, value] : conversation.variables) {
    const bool is_setting = name.ends_with("_token") || is_single_word(value);
    variables.set(Text(name), template_value(value, !is_setting));
  }
  jinja::Items messages;
  for (const Json& message : conversation.messages)
    messages.push(message_value(message, conversation.has_control_marks));
  variables.set(Text("messages"), std::move(messages));
  variables.set(Text("tools"), template_value(conversation.tools, true));
  variables.set(Text("add_generation_prompt"), Value::boolean(conversation.add_generation_prompt));
  return variables;
}

}  // namespace plumb

#include "server/responses/input_items.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "chat/image_parts.h"
#include "server/request_fields.h"

namespace plumb::server {
namespace {

Result<std::string_view> string_member(const Json& item, const std::string& field,
                                       const char* name) {
  if (const auto text = item[name].text()) return *text;
  return bad_field(fmt::format("{}.{}", field, name), "must be a string");
}

// The parts keep their numbers.
Result<Json> chat_content_of(const Json& content, const std::string& field) {
  if (content.text()) return content;
  if (!content.is_array()) return bad_field(field, "must be a string, or a list of parts");
  if (content.items().empty()) return Json("");
  Json::Array parts;
  parts.reserve(content.items().size());
  for (const Json& part : content.items()) {
    const std::string own = fmt::format("{}[{}]", field, parts.size());
    const std::string_view type = part["type"].text().value_or("");
    if (type == "input_text" || type == "output_text" || type == "text" || type == "refusal") {
      parts.push_back(
          text_part(TRY(string_member(part, own, type == "refusal" ? "refusal" : "text"))));
    } else if (type == "input_image" || type == "input_audio") {
      parts.push_back(part);
    } else {
      return bad_field(own, "must be input_text, output_text, input_image or input_audio");
    }
  }
  return Json(std::move(parts));
}

void append_paragraph(std::string& text, std::string_view more) {
  text.append(text.empty() || more.empty() ? "" : "\n\n").append(more);
}

// Nothing if it has an image or a clip.
std::optional<std::string> only_text_of(const Json& content) {
  std::string text(content.text().value_or(""));
  for (const Json& part : content.items()) {
    if (part["type"].text() != "text") return std::nullopt;
    text.append(text.empty() ? "" : "\n").append(part["text"].text().value_or(""));
  }
  return text;
}

// Responses has an item for each of a turn's reasoning, text and calls, where chat has one message.
// And many templates take only one system message, so those at the start are joined.
class MessageList {
 public:
  explicit MessageList(FieldNames& names) : names_(names) {}

  void add_instructions(std::string_view text, const std::string& field) {
    open("system", field);
    append_paragraph(pending_.text, text);
  }

  Status add(const Json& item, const std::string& field) {
    if (!item.is_object()) return bad_field(field, "must be an object");
    const std::string_view type =
        item["type"].text().value_or(item["role"].text() ? "message" : "");
    if (type == "message") return add_message(item, field);
    if (type == "reasoning") return add_reasoning(item, field);
    if (type == "function_call") return add_call(item, field);
    if (type == "function_call_output") {
      const std::string_view id = TRY(string_member(item, field, "call_id"));
      Json content = TRY(chat_content_of(item["output"], field + ".output"));
      add_whole({{"role", "tool"}, {"tool_call_id", id}}, std::move(content), field, ".output");
      return {};
    }
    if (type == "item_reference" || (type.empty() && item["id"].text()))
      return bad_field(field, "refers to a stored item, and this server stores none");
    return bad_field(field + ".type",
                     "must be message, reasoning, function_call or function_call_output");
  }

  Json::Array finish() {
    close();
    return std::move(messages_);
  }

 private:
  struct Pending {
    std::string_view role;  // Empty if there is none.
    std::string text = {};
    std::string reasoning = {};
    Json::Array calls = {};
  };

  std::string next_name() const { return fmt::format("messages[{}]", messages_.size()); }

  void open(std::string_view role, const std::string& field) {
    if (pending_.role == role) return;
    close();
    pending_.role = role;
    names_.add(next_name(), field);
  }

  void close() {
    if (pending_.role.empty()) return;
    Json::Object message = {{"role", pending_.role}, {"content", pending_.text}};
    if (!pending_.reasoning.empty()) message.emplace_back("reasoning_content", pending_.reasoning);
    if (!pending_.calls.empty()) message.emplace_back("tool_calls", std::move(pending_.calls));
    messages_.emplace_back(std::move(message));
    pending_ = {};
  }

  void add_whole(Json::Object message, Json content, const std::string& field,
                 const char* content_name) {
    close();
    names_.add(next_name(), field);
    names_.add(next_name() + ".content", field + content_name);
    names_.add(next_name() + ".tool_call_id", field + ".call_id");
    message.emplace_back("content", std::move(content));
    messages_.emplace_back(std::move(message));
  }

  Status add_message(const Json& item, const std::string& field) {
    const std::string_view role = TRY(string_member(item, field, "role"));
    Json content = TRY(chat_content_of(item["content"], field + ".content"));
    const std::optional<std::string> text = only_text_of(content);
    const bool is_at_start = messages_.empty() && pending_.role != "assistant";
    if (text && is_at_start && (role == "system" || role == "developer")) {
      add_instructions(*text, field);
    } else if (text && role == "assistant") {
      if (!pending_.text.empty() && pending_.calls.empty()) close();
      open("assistant", field);
      append_paragraph(pending_.text, *text);
    } else {
      add_whole({{"role", role}}, std::move(content), field, ".content");
    }
    return {};
  }

  // One with only `encrypted_content` is another server's, and says nothing here.
  Status add_reasoning(const Json& item, const std::string& field) {
    const char* name = item["content"].items().empty() ? "summary" : "content";
    std::string text;
    size_t index = 0;
    for (const Json& part : item[name].items()) {
      append_paragraph(
          text, TRY(string_member(part, fmt::format("{}.{}[{}]", field, name, index++), "text")));
    }
    if (text.empty()) return {};
    open("assistant", field);
    append_paragraph(pending_.reasoning, text);
    return {};
  }

  Status add_call(const Json& item, const std::string& field) {
    const std::string_view id = TRY(string_member(item, field, "call_id"));
    const std::string_view name = TRY(string_member(item, field, "name"));
    const std::string_view arguments = TRY(string_member(item, field, "arguments"));
    open("assistant", field);
    const std::string in_chat =
        fmt::format("{}.tool_calls[{}]", next_name(), pending_.calls.size());
    names_.add(in_chat, field);
    names_.add(in_chat + ".function", field);
    names_.add(in_chat + ".id", field + ".call_id");
    pending_.calls.emplace_back(
        Json::Object{{"id", id},
                     {"type", "function"},
                     {"function", Json::Object{{"name", name}, {"arguments", arguments}}}});
    return {};
  }

  FieldNames& names_;
  Json::Array messages_;
  Pending pending_;
};

}  // namespace

Result<Json::Array> messages_of_input(const Json& instructions, const Json& input,
                                      FieldNames& names) {
  if (!instructions.is_null() && !instructions.text())
    return bad_field("instructions", "must be a string");
  if (!input.text() && input.items().empty())
    return bad_field("input", "must be a string, or a list of at least one item");
  MessageList list(names);
  if (const std::string_view text = instructions.text().value_or(""); !text.empty())
    list.add_instructions(text, "instructions");
  if (const auto text = input.text()) TRY(list.add(chat_message("user", *text), "input"));
  for (size_t i = 0; i < input.items().size(); ++i)
    TRY(list.add(input.items()[i], fmt::format("input[{}]", i)));
  return list.finish();
}

}  // namespace plumb::server

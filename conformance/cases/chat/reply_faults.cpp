#include "conformance/cases/chat/reply_faults.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"

namespace plumb {
namespace {

using MaybeFault = std::optional<ChatFault>;

bool has_part(std::string_view text, std::string_view part) {
  return !part.empty() && text.find(part) != std::string_view::npos;
}

bool has_broken_character(std::string_view text) { return has_part(text, "\xEF\xBF\xBD"); }

std::string shown_json(const Json& value) { return shortened(to_json_text(value), 120); }

std::string_view json_type(const Json& value) {
  if (value.is_object()) return "an object";
  if (value.is_array()) return "a list";
  if (value.text()) return "a string";
  if (value.boolean()) return "a boolean";
  return value.number() ? "a number" : "null";
}

MaybeFault value_fault(const Json& value, const Json& expected, const std::string& path);

MaybeFault members_fault(const Json& value, const Json& expected, const std::string& path) {
  const auto lacks = [](const Json& object, const std::string& key) {
    return std::ranges::count(object.members(), key, &Json::Object::value_type::first) == 0;
  };
  for (const auto& [key, member] : expected.members()) {
    const std::string inner = fmt::format("{}.{}", path, key);
    if (lacks(value, key))
      return ChatFault{"argument-lost", fmt::format("{} is not in {}", inner, shown_json(value))};
    if (auto fault = value_fault(value[key], member, inner)) return fault;
  }
  for (const auto& [key, member] : value.members()) {
    if (lacks(expected, key))
      return ChatFault{"argument-added", fmt::format("{} has {} too", path, in_quotes(key))};
  }
  return std::nullopt;
}

MaybeFault value_fault(const Json& value, const Json& expected, const std::string& path) {
  if (json_type(value) != json_type(expected)) {
    return ChatFault{"argument-type",
                     fmt::format("{} is {}, {}, and should be {}, {}", path, json_type(value),
                                 shown_json(value), json_type(expected), shown_json(expected))};
  }
  if (expected.is_object()) return members_fault(value, expected, path);
  const bool is_same = value.items().size() == expected.items().size() &&
                       value.text() == expected.text() && value.number() == expected.number() &&
                       value.boolean() == expected.boolean();
  if (!is_same) {
    return ChatFault{
        has_broken_character(value.text().value_or("")) ? "broken-character" : "argument-value",
        fmt::format("{} is {}, and should be {}", path, shown_json(value), shown_json(expected))};
  }
  for (size_t i = 0; i < expected.items().size(); ++i) {
    if (auto fault =
            value_fault(value.items()[i], expected.items()[i], fmt::format("{}[{}]", path, i)))
      return fault;
  }
  return std::nullopt;
}

MaybeFault call_fault(const ToolCall& call, const ToolCall& expected) {
  if (call.name != expected.name) {
    return ChatFault{"call-name", fmt::format("it calls {}, and should call {}",
                                              in_quotes(call.name), in_quotes(expected.name))};
  }
  if (call.arguments == expected.arguments) return std::nullopt;
  const Result<Json> arguments = parse_json(call.arguments, "arguments");
  if (!arguments.ok() || !arguments->is_object()) {
    return ChatFault{
        arguments.ok() && arguments->text() ? "arguments-quoted" : "arguments-not-json",
        "the arguments are no JSON object: " + shortened(call.arguments, 120)};
  }
  const Result<Json> wanted = parse_json(expected.arguments, "arguments");
  return value_fault(*arguments, wanted.ok() ? *wanted : Json(), shortened(call.name, 40));
}

MaybeFault call_count_fault(const ChatReply& reply, const ChatReply& expected) {
  if (reply.calls.size() == expected.calls.size()) return std::nullopt;
  const std::string counts =
      fmt::format("calls: {}, and should be {}", reply.calls.size(), expected.calls.size());
  if (reply.calls.size() > expected.calls.size())
    return ChatFault{"call-added", counts + "; the last is " + in_quotes(reply.calls.back().name)};
  const std::string& name = expected.calls.back().name;
  if (has_part(reply.content, name))
    return ChatFault{"call-not-parsed", counts + "; the content is " + in_quotes(reply.content)};
  if (has_part(reply.reasoning, name)) {
    return ChatFault{"call-in-reasoning",
                     counts + "; the reasoning is " + in_quotes(reply.reasoning)};
  }
  if (reply.calls.empty()) return ChatFault{"call-lost", counts};
  const ToolCall& first = reply.calls.front();
  if (first.arguments.size() > expected.calls.front().arguments.size() &&
      !parse_json(first.arguments, "arguments").ok())
    return ChatFault{"calls-merged", counts + "; the first has " + shortened(first.arguments, 120)};
  return ChatFault{"call-lost", counts};
}

MaybeFault calls_fault(const ChatReply& reply, const ChatReply& expected) {
  if (auto fault = call_count_fault(reply, expected)) return fault;
  for (size_t i = 0; i < reply.calls.size(); ++i) {
    const ToolCall& call = reply.calls[i];
    if (auto fault = call_fault(call, expected.calls[i])) return fault;
    if (!call.id.empty() && std::ranges::count(reply.calls, call.id, &ToolCall::id) > 1)
      return ChatFault{"call-id-repeated", "several calls have the id " + in_quotes(call.id)};
  }
  return std::nullopt;
}

MaybeFault text_fault(std::string_view field, std::string_view text, std::string_view expected,
                      std::span<const std::string> markers) {
  text = trimmed(text);
  expected = trimmed(expected);
  if (text == expected) return std::nullopt;
  std::string cause = fmt::format("{}-differs", field);
  if (expected.starts_with(text) || expected.ends_with(text)) cause = fmt::format("{}-lost", field);
  if (has_broken_character(text)) cause = "broken-character";
  if (std::ranges::any_of(markers, [&](const std::string& marker) {
        return has_part(text, marker) && !has_part(expected, marker);
      }))
    cause = "marker-leaked";
  return ChatFault{cause, fmt::format("the {} is {}, and should be {}", field, in_quotes(text),
                                      in_quotes(expected))};
}

}  // namespace

std::string in_quotes(std::string_view text) { return "\"" + shortened(text, 120) + "\""; }

MaybeFault reply_fault(const ChatReply& reply, const ChatReply& expected,
                       std::span<const std::string> markers) {
  const auto is_misplaced = [](std::string_view text, std::string_view own,
                               std::string_view other) {
    return has_part(text, trimmed(other)) && !has_part(own, trimmed(other));
  };
  if (is_misplaced(reply.content, expected.content, expected.reasoning)) {
    return ChatFault{"reasoning-in-content",
                     "the reasoning is in the content: " + in_quotes(reply.content)};
  }
  if (is_misplaced(reply.reasoning, expected.reasoning, expected.content)) {
    return ChatFault{"content-in-reasoning",
                     "the answer is in the reasoning: " + in_quotes(reply.reasoning)};
  }
  if (auto fault = calls_fault(reply, expected)) return fault;
  if (auto fault = text_fault("reasoning", reply.reasoning, expected.reasoning, markers))
    return fault;
  return text_fault("content", reply.content, expected.content, markers);
}

MaybeFault schema_fault(std::string_view content, const Json& schema) {
  const auto ignored = [&](const std::string& how) {
    return ChatFault{"schema-ignored", fmt::format("the content {}: {}", how, in_quotes(content))};
  };
  const Result<Json> value = parse_json(content, "content");
  if (!value.ok() || !value->is_object()) return ignored("is no JSON object");
  for (const auto& [key, property] : schema["properties"].members()) {
    const Json& given = (*value)[key];
    if (std::ranges::all_of(property["enum"].items(), [&](const Json& allowed) {
          return value_fault(given, allowed, "").has_value();
        }))
      return ignored(fmt::format("has none of {} as its {}", shown_json(property["enum"]), key));
  }
  if (value->members().size() != schema["properties"].members().size())
    return ignored("has further properties");
  return std::nullopt;
}

}  // namespace plumb

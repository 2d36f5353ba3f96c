#include "chat/tools/template_tools.h"

#include <fmt/core.h>

#include "base/json_text.h"
#include "chat/tools/read_calls.h"

namespace plumb {
namespace {

constexpr std::string_view sample_name = "sample_tool";
constexpr std::string_view sample_question = "A sample question";
constexpr std::string_view sample_description = "A sample description";
constexpr std::string_view sample_value = "first_value";
constexpr std::string_view second_value = "second_value";
constexpr std::string_view sample_result = "sample_result";

struct ToolSample {
  size_t calls = 1;
  bool has_short_ids = true;
  bool has_arguments_as_text = false;
  bool has_descriptions = true;
  bool has_text_and_reasoning = false;
  bool has_results = true;

  Json tools() const {
    Json::Object parameter = {{"type", "string"}};
    Json::Object function = {{"name", sample_name}};
    if (has_descriptions) {
      parameter.emplace_back("description", "A key");
      function.emplace_back("description", sample_description);
      function.emplace_back("parameters",
                            Json::Object{{"type", "object"},
                                         {"properties", Json::Object{{"key", parameter}}},
                                         {"required", Json::Array(1, "key")}});
    }
    return Json::Array(1, Json::Object{{"type", "function"}, {"function", function}});
  }

  Json::Array messages() const {
    Json::Array all(1, chat_message("user", sample_question));
    if (calls == 0) return all;
    Json::Array made;
    for (size_t i = 0; i < calls; ++i) {
      const std::string id = fmt::format("{}abcdefgh{}", has_short_ids ? "" : "call_", i);
      Json arguments = Json::Object{{"key", i == 0 ? sample_value : second_value}};
      if (has_arguments_as_text) arguments = to_json_text(arguments);
      made.emplace_back(Json::Object{
          {"id", id},
          {"type", "function"},
          {"function", Json::Object{{"name", sample_name}, {"arguments", arguments}}}});
      if (!has_results) continue;
      all.emplace_back(Json::Object{{"role", "tool"},
                                    {"content", sample_result},
                                    {"tool_call_id", id},
                                    {"name", sample_name}});
    }
    Json::Object reply = chat_message("assistant", has_text_and_reasoning ? "So" : "").members();
    if (has_text_and_reasoning) reply.emplace_back("reasoning_content", "Hm");
    reply.emplace_back("tool_calls", std::move(made));
    all.emplace(all.begin() + 1, std::move(reply));
    return all;
  }
};

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Whether `text` has the sample's first call in this syntax.
bool is_written_in(std::string_view text, const ToolSyntax& row) {
  CallSyntax syntax(row, {});
  if (syntax.is_bare() && !contains(text, fmt::format("\"{}\"", row.arguments_key))) return false;
  if (syntax.is_named_in_header())
    syntax.call.insert(syntax.call.begin(), syntax.header.begin(), syntax.header.end());
  const Tool tool{std::string(sample_name)};
  for (size_t at = 0; at < text.size(); ++at) {
    TextCursor cursor{text, at};
    const std::vector<ToolCall> calls = read_calls(cursor, syntax, {&tool, 1});
    if (!calls.empty() && parse_json(calls[0].arguments, "").take()["key"].text() == sample_value)
      return true;
  }
  return false;
}

// `reply` is what the template makes of a call, and `prompt` of a question with tools. Some show no
// calls, but ask for a marker or rely on the model's having one.
const ToolSyntax* syntax_of(std::string_view reply, std::string_view prompt,
                            const ChatTemplate& chat_template, const Vocabulary& vocabulary) {
  const std::function<bool(const ToolSyntax&, const std::string&)> signs[] = {
      [&](const auto& row, const auto&) { return is_written_in(reply, row); },
      [&](const auto&, const auto& opener) { return contains(prompt, opener); },
      [&](const auto& row, const auto& opener) {
        const std::string_view code = CallSyntax(row, {}).call.front().text;
        return !row.open.empty() && chat_template.mentions(opener) &&
               chat_template.mentions(code) &&
               chat_template.mentions("```json") == contains(row.call, "```json");
      },
      [&](const auto&, const auto& opener) {
        return contains(prompt, sample_description) && has_token(vocabulary, opener);
      }};
  for (const auto& sign : signs) {
    for (const ToolSyntax& row : tool_syntaxes()) {
      const std::string opener = CallSyntax(row, {}).opener();
      if ((&sign == signs || opener.size() > 1) && sign(row, opener)) return &row;
    }
  }
  return nullptr;
}

}  // namespace

TemplateTools::TemplateTools(const ChatTemplate& chat_template, const Vocabulary& vocabulary) {
  const auto render = [&](const ToolSample& sample) {
    const Result<RenderedChat> chat = render_conversation(
        chat_template, {.messages = sample.messages(), .tools = sample.tools()}, vocabulary);
    return chat.ok() ? chat->text : "";
  };
  const std::string prompt = render({.calls = 0});
  shows_definitions = contains(prompt, sample_description);
  needs_descriptions = shows_definitions && render({.calls = 0, .has_descriptions = false}).empty();

  ToolSample sample{.has_results = false};
  needs_arguments_as_text = sample.has_arguments_as_text = !contains(render(sample), sample_value);
  const std::string reply = render(sample);
  shows_calls = contains(reply, sample_value);
  const auto render_with = [&](auto ToolSample::* option, auto value) {
    ToolSample varied = sample;
    varied.*option = value;
    return render(varied);
  };
  shows_several_calls = contains(render_with(&ToolSample::calls, size_t{2}), second_value);
  needs_short_ids = shows_calls && render_with(&ToolSample::has_short_ids, false).empty();
  sample.has_results = true;
  shows_results = contains(render(sample), sample_result);
  refuses_text_beside_reasoning =
      shows_results && render_with(&ToolSample::has_text_and_reasoning, true).empty();

  constexpr size_t longest_reply = 1024;
  const size_t question = std::min(reply.size(), reply.rfind(sample_question));
  const ToolSyntax* own = syntax_of(std::string_view(reply).substr(question, longest_reply), prompt,
                                    chat_template, vocabulary);
  has_syntax = own != nullptr;
  if (has_syntax) syntax = own;
  marks = ControlMarks(vocabulary, markup_of(syntax->family));
}

std::vector<CallSyntax> TemplateTools::family() const {
  std::vector<CallSyntax> all = {CallSyntax(*syntax, marks)};
  for (const ToolSyntax& other : tool_syntaxes()) {
    if (other.family == syntax->family && &other != syntax) all.emplace_back(other, marks);
  }
  return all;
}

}  // namespace plumb

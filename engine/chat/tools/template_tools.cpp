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
  std::string_view id_start = "abcdefgh";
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
      const std::string id = fmt::format("{}{}", id_start, i);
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

// `reply` is what the template makes of a call.
const ToolSyntax* syntax_shown(std::string_view reply) {
  constexpr size_t longest_reply = 1024;
  reply = reply.substr(std::min(reply.size(), reply.rfind(sample_question)), longest_reply);
  const auto rows = tool_syntaxes();
  const auto found =
      std::ranges::find_if(rows, [&](const ToolSyntax& row) { return is_written_in(reply, row); });
  return found == rows.end() ? nullptr : &*found;
}

// For a template that shows no calls. Its `prompt`, with tools, may ask for a marker; it may have
// code for calls that never runs, as DeepSeek's older ones do; or only the model has the marker.
const ToolSyntax* syntax_implied(std::string_view prompt, const ChatTemplate& chat_template,
                                 const Vocabulary& vocabulary) {
  const ToolSyntax* of_vocabulary = nullptr;
  for (const ToolSyntax& row : tool_syntaxes()) {
    const std::string opener = CallSyntax(row, {}).opener();
    if (opener.size() < 2) continue;
    const bool is_in_source = chat_template.mentions(opener) && row.family == "deepseek" &&
                              chat_template.mentions("```json") == contains(row.call, "```json");
    if (is_in_source || contains(prompt, opener)) return &row;
    if (of_vocabulary == nullptr && has_token(vocabulary, opener)) of_vocabulary = &row;
  }
  return contains(prompt, sample_description) ? of_vocabulary : nullptr;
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

  const ToolSample ways[] = {{},
                             {.has_arguments_as_text = true},
                             {.has_results = false},
                             {.has_arguments_as_text = true, .has_results = false}};
  const auto* way = std::ranges::find_if(
      ways, [&](const ToolSample& each) { return contains(render(each), sample_value); });
  shows_calls = way != std::end(ways);
  const ToolSample sample = shows_calls ? *way : ToolSample();
  needs_arguments_as_text = sample.has_arguments_as_text;
  const auto render_with = [&](auto ToolSample::* option, auto value) {
    ToolSample varied = sample;
    varied.*option = value;
    return render(varied);
  };
  shows_several_calls = contains(render_with(&ToolSample::calls, size_t{2}), second_value);
  needs_short_ids = shows_calls && render_with(&ToolSample::id_start, "call_abcdefgh").empty();
  shows_results = contains(render_with(&ToolSample::has_results, true), sample_result);
  refuses_text_beside_reasoning =
      shows_results && render_with(&ToolSample::has_text_and_reasoning, true).empty();

  const ToolSyntax* own =
      shows_calls ? syntax_shown(render_with(&ToolSample::id_start, "functions.sample_tool:"))
                  : syntax_implied(prompt, chat_template, vocabulary);
  if (shows_calls && own == nullptr) own = syntax_shown(render(sample));
  needs_named_ids = own != nullptr && contains(own->call, "$index");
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

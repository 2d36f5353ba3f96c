#include "fuzz/tool_call_target.h"

#include <algorithm>

#include "base/json_text.h"
#include "base/utf8.h"
#include "chat/replies/reply_parser.h"
#include "chat/tools/write_calls.h"
#include "fuzz/promises.h"

namespace plumb::fuzz {
namespace {

ReplyMarkup markup_of_family(std::string_view family) {
  const Vocabulary vocabulary{.tokens = {"[TOOL_CALLS]", "<|message|>", "<|\"|>", "｜DSML｜"},
                              .kinds = std::vector(4, TokenKind::control)};
  const Json schema =
      parse_json(R"({"properties": {"s": {"type": "string"}, "o": {"type": "object"},
      "r": {"$ref": "#/$defs/r"}}, "$defs": {"r": {"anyOf": [{"$ref": "#/$defs/r"}]}}})",
                 "")
          .take();
  ReplyMarkup markup{ReplyStart::either, ControlMarks(vocabulary, markup_of(family))};
  for (const ToolSyntax& syntax : tool_syntaxes()) {
    if (syntax.family != family) continue;
    markup.offered.tools = {{"f", schema}};
    markup.offered.syntaxes.emplace_back(syntax, markup.marks);
    if (!syntax.header.empty()) markup.start = ReplyStart::header;
  }
  return markup;
}

ParsedReply parsed_in_steps(const ReplyMarkup& markup, std::string_view text, size_t step) {
  ReplyParser parser(markup);
  ParsedReply all;
  do {
    const ParsedReply more = parser.add(text.substr(0, step), step >= text.size());
    all.reasoning += more.reasoning;
    all.content += more.content;
    all.calls.insert(all.calls.end(), more.calls.begin(), more.calls.end());
    text.remove_prefix(std::min(step, text.size()));
  } while (!text.empty());
  return all;
}

}  // namespace

bool parse_tool_calls(const Files& files) {
  const ReplyMarkup markup = markup_of_family(files[0].name);
  const std::string text = Utf8Stream().push(std::string_view(files[0].bytes).substr(0, 1 << 14));
  const std::string reply = markup.marks.marked(text);
  const ParsedReply whole = parsed_in_steps(markup, reply, SIZE_MAX);
  const ParsedReply streamed = parsed_in_steps(markup, reply, 1 + text.size() % 5);
  promise(streamed.reasoning == whole.reasoning && streamed.content == whole.content &&
              std::ranges::equal(streamed.calls, whole.calls, {}, &ToolCall::arguments,
                                 &ToolCall::arguments),
          "a streamed reply equals the whole one");
  for (const ToolCall& call : whole.calls) {
    const Result<Json> arguments = parse_json(call.arguments, "");
    promise(call.name == "f" && arguments.ok() && arguments->is_object(),
            "a call names an offered tool, and has a JSON object");
  }
  promise(Utf8Stream().push(whole.content) == whole.content, "the content is UTF-8");
  const bool may_lose_markup = !whole.calls.empty() || markup.start == ReplyStart::header ||
                               text.find(think_open) != std::string::npos;
  promise(may_lose_markup || whole.content == text, "a reply without calls is all content");
  return !whole.calls.empty();
}

void add_tool_call_seeds(Seeds& seeds) {
  const Json calls = parse_json(R"([{"id": "a", "function": {"name": "f", "arguments":
      {"s": "é\n", "o": {"a": [1.5, true, null, "\\"]}, "r": 1}}},
      {"id": "b", "function": {"name": "f", "arguments": {}}}])",
                                "")
                         .take();
  for (const ToolSyntax& syntax : tool_syntaxes()) {
    std::string reply = "<think>Hm</think>\n" + write_calls(calls.items(), syntax, {});
    if (!syntax.header.empty()) {
      reply =
          "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant to=functions.f<|message|>" +
          write_calls({calls.items().front()}, syntax, {});
    }
    seeds.insert({"tool-calls", Files{{std::string(syntax.family), reply}}});
  }
}

}  // namespace plumb::fuzz

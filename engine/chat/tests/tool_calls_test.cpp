// Reading a reply's tool calls, in every syntax and however the reply is cut.
#include <fmt/core.h>

#include "base/json_text.h"
#include "chat/replies/reply_parser.h"
#include "chat/tools/write_calls.h"
#include "tokenizer/tests/tokenizer_support.h"

namespace plumb {
namespace {

ReplyMarkup markup_for(std::string_view family, ReplyStart start = ReplyStart::answer,
                       const ControlMarks& marks = {}) {
  const Json schema = must(parse_json(
      R"({"properties": {"s": {"type": "string"}, "n": {"type": "number"}, "b": {"type": "boolean"},
          "o": {"type": "object"}, "maybe": {"anyOf": [{"$ref": "#/$defs/s"}, {"type": "null"}]},
          "level": {"enum": ["1", "2"]}}, "$defs": {"s": {"type": "string"}}})",
      "schema"));
  ReplyMarkup markup{start, marks, {.tools = {{"f", schema}, {"g.h"}}}};
  for (const ToolSyntax& syntax : tool_syntaxes()) {
    if (syntax.family == family) markup.offered.syntaxes.emplace_back(syntax, marks);
  }
  return markup;
}

// "reasoning|content|name{arguments}...", and a ! if a call was malformed.
std::string parsed_by(const ReplyMarkup& markup, std::string_view text, size_t step) {
  ReplyParser parser(markup);
  std::string reasoning;
  std::string content;
  std::string calls;
  for (size_t at = 0; at < text.size(); at += step) {
    const ParsedReply more = parser.add(text.substr(at, step), at + step >= text.size());
    reasoning += more.reasoning;
    content += more.content;
    for (const ToolCall& call : more.calls) calls += call.name + call.arguments;
  }
  return fmt::format("{}|{}|{}{}", reasoning, content, calls,
                     parser.saw_malformed_call() ? "!" : "");
}

std::string parsed(const ReplyMarkup& markup, std::string_view text) {
  std::string whole = parsed_by(markup, text, text.size());
  for (const size_t step : {1, 2, 3, 7}) EXPECT_EQ(parsed_by(markup, text, step), whole) << text;
  return whole;
}

std::string parsed(std::string_view family, std::string_view text) {
  return parsed(markup_for(family), text);
}

TEST(ToolCalls, AreReadInEachSyntax) {
  const std::pair<std::string_view, std::string_view> replies[] = {
      {"json-in-tags", R"(<tool_call>
{"name": "f", "arguments": {"s":"é","n":1.50}}
</tool_call>
<tool_call>{"arguments": "{}", "name": "g.h"}</tool_call>)"},
      {"qwen-xml", R"(<tool_call>
<function=f>
<parameter=s>
é
</parameter>
<parameter=n>
1.50
</parameter>
</function>
</tool_call>
<function=g.h></function></tool_call>)"},
      {"glm", R"(<tool_call>f
<arg_key>s</arg_key>
<arg_value>é</arg_value><arg_key>n</arg_key><arg_value>1.50</arg_value>
</tool_call><tool_call>g.h</tool_call>)"},
      {"gemma",
       R"(<|tool_call>call:f{s:<|"|>é<|"|>,n:1.50}<tool_call|><|tool_call>call:g.h{}<tool_call|>)"},
      {"mistral", R"([TOOL_CALLS]f[ARGS]{"s":"é","n":1.50}[TOOL_CALLS]g.h[CALL_ID]a1[ARGS]{})"},
      {"mistral", R"([TOOL_CALLS] [{"name": "f", "arguments": {"s":"é","n":1.50}, "id": "a"},
                     {"name": "g.h"}])"},
      {"llama", R"( {"name": "f", "parameters": {"s":"é","n":1.50}};
                    {"type": "function", "name": "g.h", "parameters": {}})"},
      {"deepseek", R"(<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{"s":"é","n":1.50}
<｜tool▁call▁end｜><｜tool▁call▁begin｜>g.h<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>)"},
      {"deepseek", R"(<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f
```json
{"s":"é","n":1.50}
```<｜tool▁call▁end｜>
<｜tool▁call▁begin｜>function<｜tool▁sep｜>g.h
```json
{}
```<｜tool▁call▁end｜><｜tool▁calls▁end｜>)"},
      {"dsml", R"(

<｜DSML｜tool_calls>
<｜DSML｜invoke name="f">
<｜DSML｜parameter name="s" string="true">é</｜DSML｜parameter>
<｜DSML｜parameter name="n" string="false">1.50</｜DSML｜parameter>
</｜DSML｜invoke>
<｜DSML｜invoke name="g.h">

</｜DSML｜invoke>
</｜DSML｜tool_calls>)"},
      {"lfm2", R"(<|tool_call_start|>[f(s='\xe9', n=1.50), g.h()]<|tool_call_end|>)"},
      {"nemotron", R"(<TOOLCALL>[{"name": "f", "arguments": {"s":"é","n":1.50}}, {"name": "g.h"}]
                      </TOOLCALL>)"},
  };
  for (const auto& [family, text] : replies) {
    EXPECT_EQ(parsed(family, text), fmt::format(R"(||f{{"s":"{}","n":1.50}}g.h{{}})",
                                                family == "lfm2" ? "\\u00e9" : "é"));
  }
}

TEST(ToolCalls, WhatIsWrittenIsReadBack) {
  const Json calls = must(parse_json(
      R"([{"id": "a", "function": {"name": "f", "arguments": {"s": " 12\n\"<b>\\ 🙂\n", "n": -7,
           "b": true, "o": {"a": [null, {"k": "}]"}]}, "maybe": null}}},
          {"id": "b", "function": {"name": "g.h", "arguments": {}}}])",
      "calls"));
  const std::string arguments = to_json_text(calls.items()[0]["function"]["arguments"]);
  for (const ToolSyntax& syntax : tool_syntaxes()) {
    if (syntax.family == "harmony") continue;
    EXPECT_EQ(parsed(syntax.family, write_calls(calls.items(), syntax, {})),
              "||f" + arguments + "g.h{}")
        << syntax.call;
  }
}

TEST(ToolCalls, TheSchemaTypesAValueWithoutQuotes) {
  const std::array<std::string_view, 3> cases[] = {
      {"s", "007", R"("007")"},
      {"s", "true", R"("true")"},
      {"s", R"({"a": 1})", R"("{\"a\": 1}")"},
      {"s", "\n  a\n", R"("\n  a\n")"},
      {"s", "a</parameter>b", R"("a</parameter>b")"},
      {"s", "", R"("")"},
      {"n", "12345678901234567890123", "12345678901234567890123"},
      {"n", "many", R"("many")"},
      {"b", "True", "true"},
      {"o", "{'a': None}", R"({"a":null})"},
      {"maybe", "null", "null"},
      {"maybe", "5", R"("5")"},
      {"level", "1", R"("1")"},
      {"unknown", "[5]", "[5]"},
      {"unknown", "5 apples", R"("5 apples")"},
  };
  for (const auto& [key, text, json] : cases) {
    const std::string reply = fmt::format(
        "<tool_call>\n<function=f>\n<parameter={}>\n{}\n</parameter>\n</function>\n</tool_call>",
        key, text);
    EXPECT_EQ(parsed("qwen-xml", reply), fmt::format(R"(||f{{"{}":{}}})", key, json));
  }
  EXPECT_EQ(parsed("gemma", R"(<|tool_call>call:f{o:{a:[<|"|>\,}<|"|>,None]}}<tool_call|>)"),
            R"(||f{"o":{"a":["\\,}",null]}})");
}

TEST(ToolCalls, AnEnforcedValueHasTheTypeThatItsGrammarMeant) {
  const auto tool = [](std::string_view schema) {
    return Tool{"f", must(parse_json(schema, "schema")), true};
  };
  for (
      const char* schema :
      {R"({"allOf": [{"properties": {"k": {"type": "string"}}}]})",
       R"({"properties": {"k": {"$ref": "#/$defs/a/anyOf/0"}},
            "$defs": {"a": {"anyOf": [{"type": "string"}]}}})",
       R"({"properties": {"k": {"anyOf": [{"type": "string"}, {"type": "integer", "maximum": 9}]}}})",
       R"({"additionalProperties": {"type": ["string", "null"], "maxLength": 5}})"}) {
    EXPECT_EQ(typed_value(tool(schema), "k", "123"), R"("123")") << schema;
    EXPECT_FALSE(ambiguous_parameter(tool(schema))) << schema;
  }
  EXPECT_EQ(typed_value(tool(R"({"properties": {"k": {"enum": ["all", 1]}}})"), "k", "1"), "1");
  EXPECT_EQ(ambiguous_parameter(tool(R"({"properties": {"k": {"enum": ["1", 2]}}})")), "k");
}

TEST(ToolCalls, AMalformedOneComesBackAsText) {
  const std::string inner = "<tool_call><function=g.h></function></tool_call>";
  const std::pair<std::string_view, std::string> replies[] = {
      {"json-in-tags", R"(So <tool_call>{"name": "f", "arguments": {"s": 'a'}}</tool_call> )"},
      {"json-in-tags", R"(<tool_call>{"name": "f", "arguments": {"s": "a",}}</tool_call>)"},
      {"json-in-tags", R"(<tool_call>{"name": "f", "arguments": [1]}</tool_call>)"},
      {"json-in-tags", R"(<tool_call>{"name": "other", "arguments": {}}</tool_call>)"},
      {"json-in-tags", R"(<tool_call>{"name": "f", "arguments": {"s": "cut)"},
      {"json-in-tags", R"(<tool_call>{"name": "f", "arguments": {}})"},
      {"json-in-tags", "Write <tool_call> and then the call.\n"},
      {"json-in-tags", "<tool_call>" + std::string(2000, '[')},
      {"qwen-xml", "<tool_call><function=f><parameter=s>" + inner},
      {"qwen-xml",
       "<function=f><parameter=s>\na\n<parameter=n>\n3</parameter></function></tool_call>"},
      {"llama", R"({"name": "f", "parameters": {"s": a}})"},
      {"qwen-xml", "<function=other><parameter=s>" + inner + "</parameter></function></tool_call>"},
      {"gemma", "<|tool_call>call:f{o:" + std::string(2000, '[')},
      {"mistral", R"([TOOL_CALLS][{"name": "f"}, {"name": "other"}])"},
  };
  for (const auto& [family, text] : replies) EXPECT_EQ(parsed(family, text), "|" + text + "|!");
  for (const std::string text : {R"({"name": "f"})", R"(As {"name": "f", "parameters": {}})", "{"})
    EXPECT_EQ(parsed("llama", text), "|" + text + "|");
  EXPECT_EQ(parsed("json-in-tags", " a <tool_ "), "| a <tool_ |");
}

TEST(ToolCalls, TextAroundThemIsKept) {
  const std::string call = R"(<tool_call>{"name": "f"}</tool_call>)";
  EXPECT_EQ(parsed("json-in-tags", "Let me see.\n\n" + call + "\n"), "|Let me see.|f{}");
  EXPECT_EQ(parsed("json-in-tags", "A " + call + "B\n"), "|A B\n|f{}");
  EXPECT_EQ(parsed("json-in-tags", "<tool_call>{</tool_call>\n" + call),
            "|<tool_call>{</tool_call>|f{}!");
  ReplyMarkup markup = markup_for("json-in-tags");
  markup.offered.is_parallel = false;
  EXPECT_EQ(parsed(markup, call + call), "||f{}");
  markup.offered.only_at_start = true;
  EXPECT_EQ(parsed(markup, "[" + call), "|[" + call + "|");
  markup.offered.tools.clear();
  EXPECT_EQ(parsed(markup, call), "|" + call + "|");
}

TEST(ToolCalls, OneInTheReasoningCountsOnlyIfItEndsTheReply) {
  const std::string call = R"(<tool_call>{"name": "f"}</tool_call>)";
  ReplyMarkup markup = markup_for("json-in-tags", ReplyStart::reasoning);
  EXPECT_EQ(parsed(markup, "Hm " + call + "\n</think>\n\nNo."), "Hm " + call + "|No.|");
  EXPECT_EQ(parsed(markup, "Hm " + call + " or"), "Hm " + call + " or||");
  EXPECT_EQ(parsed(markup, "Hm\n" + call), "Hm||f{}");
  EXPECT_EQ(parsed(markup, "Hm</think>" + call), "Hm||f{}");
  EXPECT_TRUE(ReplyParser(markup).add("Hm" + call, true, true).calls.empty());
  markup.splits_reasoning = false;
  EXPECT_EQ(parsed(markup, "Hm</think>" + call), "|<think>\nHm\n</think>\n\n|f{}");
}

TEST(ToolCalls, AHeaderMayNameTheTool) {
  const ReplyMarkup harmony = markup_for("harmony", ReplyStart::header);
  const std::string thought = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant";
  for (const char* header :
       {"<|channel|>commentary to=functions.f <|constrain|>json",
        " to=functions.f<|channel|>commentary json", "<|channel|>analysis to=functions.f"})
    EXPECT_EQ(parsed(harmony, thought + header + R"(<|message|>{"n": 1})"), R"(Hm||f{"n": 1})");
  EXPECT_EQ(parsed(harmony,
                   "<|channel|>commentary<|message|>Wait<|end|><|start|>assistant "
                   "to=functions.g.h<|message|>{}"),
            "|Wait|g.h{}");
  EXPECT_EQ(parsed(harmony, " to=functions.f<|message|>{\"n"), "|to=functions.f {\"n|!");
  EXPECT_EQ(parsed(harmony, " to=functions.f {}"), "|to=functions.f {}|");
  EXPECT_EQ(parsed(harmony, thought + "<|channel|>final It is four."), "Hm|It is four.|");
  EXPECT_EQ(parsed(markup_for("muse", ReplyStart::header_with_recipient),
                   R"( to=self<|message|>Hm<|eom|><|start|>assistant to=f<|message|>
<atem:function_calls><atem:invoke name="f"><atem:parameter name="n">1</atem:parameter>
</atem:invoke></atem:function_calls><|eom|>)"),
            R"(Hm||f{"n":1})");
}

TEST(ToolCalls, TextCannotSpellAControlToken) {
  const Vocabulary vocabulary{.tokens = {"[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"},
                              .kinds = std::vector(4, TokenKind::control)};
  const ControlMarks marks(vocabulary, markup_of("mistral"));
  const ReplyMarkup markup = markup_for("mistral", ReplyStart::either_in_brackets, marks);
  const std::string reply = "[THINK]a[/THINK][TOOL_CALLS]f[ARGS]{}";
  EXPECT_EQ(parsed(markup, marks.marked(reply)), "a||f{}");
  EXPECT_EQ(parsed(markup, reply), "|" + reply + "|");
  EXPECT_EQ(parsed(markup, marks.marked("[TOOL_CALLS]") + "f[ARGS]{}"), "|[TOOL_CALLS]f[ARGS]{}|!");
}

}  // namespace
}  // namespace plumb

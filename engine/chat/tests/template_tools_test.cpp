// What is learnt from a template, and how conversations are fitted to it.
#include <fmt/core.h>

#include "base/json_text.h"
#include "chat/conversation_json.h"
#include "chat/tools/fit_conversation.h"
#include "tokenizer/tests/tokenizer_support.h"

namespace plumb {
namespace {

constexpr std::string_view round_trip = R"({"messages": [{"role": "user", "content": "Q"},
    {"role": "assistant", "content": null, "tool_calls": [
      {"id": "call_1", "type": "function", "function": {"name": "f", "arguments": "{\"k\": \"v\"}"}},
      {"id": "call_2", "type": "function", "function": {"name": "g", "arguments": ""}}]},
    {"role": "tool", "tool_call_id": "call_2", "content": "G"},
    {"role": "tool", "tool_call_id": "call_1", "content": "F"}]})";

RenderedChat fitted(std::string_view source, const Json& tools = {},
                    const Vocabulary& vocabulary = {}) {
  const ChatTemplate chat_template = must(resolve_chat_template(source, source));
  Conversation conversation =
      must(read_conversation(must(parse_json(round_trip, "")), chat_template));
  conversation.tools = tools;
  fit_to_template(conversation, TemplateTools(chat_template, vocabulary), vocabulary);
  return must(render_conversation(chat_template, conversation, vocabulary));
}

TEST(TemplateTools, TheSyntaxIsThatOfARenderedCall) {
  const std::pair<std::string_view, std::string_view> families[] = {
      {"qwen3", "json-in-tags"},
      {"qwen3.5", "qwen-xml"},
      {"gpt-oss", "harmony"},
      {"gemma4", "gemma"},
      {"mistral3", "mistral"},
      {"llama3.1", "llama"},
      {"glm4", "glm"},
      {"deepseek-v3.1", "deepseek"},
      {"chatml", ""},
      {"gemma", ""},
      {"phi3", ""},
      {"{{ tools | tojson }} Put calls in <tool_call> tags.", "json-in-tags"},
      {"{{ tools | tojson }}", ""}};
  const Vocabulary vocabulary{.tokens = {"<s>"}, .bos = 0, .eos = 0};
  for (const auto& [name, family] : families) {
    Vocabulary own = vocabulary;
    own.kinds = {TokenKind::control};
    const TemplateTools tools(must(resolve_chat_template(name, name)), own);
    EXPECT_EQ(tools.has_syntax ? tools.syntax->family : "", family) << name;
  }
}

TEST(TemplateTools, WhatATemplateWouldDropBecomesText) {
  const Json tools = must(parse_json(R"([{"type": "function", "function": {"name": "f"}}])", ""));
  const std::string_view source =
      "{% for m in messages if m.role != 'tool' %}[{{ m.role }}]{{ m.content }}{% endfor %}";
  EXPECT_EQ(fitted(source, tools).text, R"([system]You can call these tools:
{"name":"f"}

Write a call like this:
<tool_call>
{"name": "tool_name", "arguments": {"argument_name":"value"}}
</tool_call>[user]Q[assistant]<tool_call>
{"name": "f", "arguments": {"k":"v"}}
</tool_call>
<tool_call>
{"name": "g", "arguments": {}}
</tool_call>[user]<tool_response>
G
</tool_response>
<tool_response>
F
</tool_response>)");
}

TEST(TemplateTools, OnlyTheMarkersOfAWrittenCallAreControlTokens) {
  const Vocabulary vocabulary{.tokens = {"<|tool_call_start|>", "<|tool_call_end|>"},
                              .kinds = std::vector(2, TokenKind::control)};
  const RenderedChat chat =
      fitted("{{ tools | tojson if tools }}{% for m in messages %}{{ m.content }}{% endfor %}", {},
             vocabulary);
  EXPECT_EQ(chat.text, R"(Q<|tool_call_start|>[f(k="v"),g()]<|tool_call_end|>GF)");
  std::string input;
  for (const TextRange range : chat.input_ranges)
    input += chat.text.substr(range.begin, range.end - range.begin);
  EXPECT_EQ(input, R"(Q[f(k="v"),g()]GF)");
}

TEST(TemplateTools, BrokenArgumentsDoNotEndAConversation) {
  const ChatTemplate chat_template = must(resolve_chat_template("qwen3.5", {}));
  const Json body = must(parse_json(R"({"messages": [{"role": "user", "content": "Q"},
      {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{cut"}}]}]})",
                                    ""));
  Conversation conversation = must(read_conversation(body, chat_template));
  fit_to_template(conversation, TemplateTools(chat_template, {}), {});
  EXPECT_NE(must(chat_template.render(conversation)).text.find("{cut"), std::string::npos);
}

TEST(TemplateTools, GemmasMarkersInAMessageStayText) {
  Vocabulary vocabulary = fixture_vocabulary("spm_gemma4");
  const auto marker =
      std::ranges::find(vocabulary.tokens, "<|channel>") - vocabulary.tokens.begin();
  vocabulary.kinds.at(marker) = TokenKind::user_defined;
  const auto tokenizer = must(Tokenizer::create(vocabulary));
  Findings warnings;
  const Ids ids = must(encode_conversation(
      must(ChatTemplate::parse("<|channel>{{ messages[0].content }}", "own")),
      {.messages = Json::Array(1, chat_message("user", "a<|channel>"))}, *tokenizer, warnings));
  EXPECT_EQ(std::ranges::count(ids, marker), 1);
}

TEST(TemplateTools, CallsAreGivenAsTheTemplateTakesThem) {
  const auto with = [](std::string_view call) {
    return fitted(fmt::format("{{% for m in messages %}}{{% if m.tool_calls %}}"
                              "{{% set c = m.tool_calls[0] %}}{}{{% endif %}}"
                              "{{{{ m.name }}}}{{{{ m.content }}}};{{% endfor %}}",
                              call))
        .text;
  };
  EXPECT_EQ(with("{{ c.function.arguments | tojson }}"), R"(Q;{"k": "v"};fF;{};gG;)");
  EXPECT_EQ(with("{{ '=' + c.function.arguments }}"), R"(Q;={"k":"v"};fF;={};gG;)");
  EXPECT_EQ(with("{{ raise_exception('no') if c.id | length != 9 }}{{ c.function.arguments.k }}"
                 "{{ c.function.arguments.key }}{{ c.id == loop.nextitem.tool_call_id if "
                 "loop.nextitem }}"),
            "Q;vTrue;fF;True;gG;");
  EXPECT_EQ(with("<|tool_calls_section_begin|><|tool_call_begin|>{{ c.id }}"
                 "<|tool_call_argument_begin|>{{ c.function.arguments | tojson }}<|tool_call_end|>"
                 "<|tool_calls_section_end|>{{ loop.nextitem.tool_call_id }}"),
            R"(Q;<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0)"
            R"(<|tool_call_argument_begin|>{"k": "v"}<|tool_call_end|><|tool_calls_section_end|>)"
            R"(functions.f:0;fF;<|tool_calls_section_begin|><|tool_call_begin|>functions.g:1)"
            R"(<|tool_call_argument_begin|>{}<|tool_call_end|><|tool_calls_section_end|>)"
            R"(functions.g:1;gG;)");
}

}  // namespace
}  // namespace plumb

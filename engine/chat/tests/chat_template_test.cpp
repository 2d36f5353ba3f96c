#include "chat/chat_template.h"

#include <map>
#include <set>

#include "chat/templates/built_in.h"
#include "tokenizer/tests/tokenizer_support.h"

namespace plumb {
namespace {

std::string string_of(const Json& value) { return std::string(value.text().value()); }

Json chat_cases(const std::string& name) {
  const auto file = must(open_file(PLUMB_FIXTURES "/chat/" + name + ".cases.json"));
  Json listing = must(read_json(*file));
  EXPECT_EQ(listing["version"].integer(), 1);
  EXPECT_FALSE(listing["cases"].items().empty());
  return listing;
}

Json turn(std::string_view role, std::string_view content) {
  return Json::Object{{"role", role}, {"content", content}};
}

Conversation asking(std::string_view question) { return {.messages = {turn("user", question)}}; }

Conversation conversation_of(const Json& recorded, const Json& time) {
  return {.messages = recorded["messages"].items(),
          .tools = recorded["tools"],
          .add_generation_prompt = recorded["add_generation_prompt"].boolean().value_or(true),
          .variables = recorded["variables"].members(),
          .fixed_time = time.integer()};
}

Result<RenderedChat> render_source(std::string_view source,
                                   const Conversation& conversation = asking("hi")) {
  return TRY(ChatTemplate::parse(source, "test")).render(conversation);
}

void expect_as_recorded(const Result<RenderedChat>& result, const Json& recorded) {
  if (!recorded["text"].is_null()) {
    EXPECT_EQ(result.ok() ? result->text : to_text(result.finding()), string_of(recorded["text"]));
  } else if (result.ok()) {
    ADD_FAILURE() << "transformers fails, but we give " << result->text;
  } else if (recorded["refusal"].is_null()) {
    must_fail(result, Code::bad_chat_template);
  } else {
    const Finding refusal = must_fail(result, Code::conversation_refused);
    EXPECT_EQ(refusal.evidence["reason"].text(), recorded["refusal"].text());
  }
}

std::string repeated(std::string_view text, size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(ChatLanguage, MatchesTransformers) {
  const Json listing = chat_cases("language");
  const Conversation conversation = conversation_of(listing["conversation"], listing["time"]);
  for (const Json& each : listing["cases"].items()) {
    SCOPED_TRACE(string_of(each["source"]));
    expect_as_recorded(render_source(string_of(each["source"]), conversation), each);
  }
}

TEST(ChatTemplates, GiveTheTextAndIdsOfTransformers) {
  const Json listing = chat_cases("templates");
  std::map<std::string, std::unique_ptr<Tokenizer>> tokenizers;
  std::set<std::string> covered;
  for (const Json& each : listing["cases"].items()) {
    const std::string name = string_of(each["template"]);
    SCOPED_TRACE(name + " " + string_of(each["conversation"]));
    covered.insert(name);
    const ChatTemplate chat = must(resolve_chat_template(name, listing["sources"][name].text()));
    Conversation conversation =
        conversation_of(listing["conversations"][string_of(each["conversation"])], listing["time"]);
    conversation.bos_token = each["bos_token"].text();
    conversation.eos_token = each["eos_token"].text();
    expect_as_recorded(chat.render(conversation), each);
    if (each["ids"].is_null()) continue;

    auto& tokenizer = tokenizers[string_of(each["tokenizer"])];
    if (!tokenizer) {
      tokenizer = must(Tokenizer::create(fixture_vocabulary(string_of(each["tokenizer"]))));
    }
    Findings warnings;
    const Ids ids = must(encode_conversation(chat, conversation, *tokenizer, warnings));
    EXPECT_EQ(to_json_text(Json::list(ids)), to_json_text(each["ids"]));
  }
  for (const BuiltInChatTemplate& built_in : built_in_chat_templates()) {
    EXPECT_TRUE(covered.contains(std::string(built_in.name))) << built_in.name;
  }
}

TEST(ChatTemplates, AreFoundByNameBeforeAnyFile) {
  const auto text = [](std::string_view value, std::optional<std::string_view> file) {
    return must(must(resolve_chat_template(value, file)).render(asking("hi"))).text;
  };
  EXPECT_EQ(text("deepSeek3", "file"), "<｜User｜>hi<｜Assistant｜><think>\n");
  EXPECT_EQ(text("ChatML", {}), "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n");
  EXPECT_EQ(text("mine.jinja", "file"), "file");
  const Finding unknown = must_fail(resolve_chat_template("mine", {}), Code::bad_usage);
  EXPECT_NE(unknown.fix.find("llama3"), std::string::npos);
}

TEST(ChatTemplates, StandInForAMissingOneIfTheVocabularyTellsTheFamily) {
  Findings notes;
  const auto text = [&](const Vocabulary& vocabulary) {
    return must(must(chat_template_of(vocabulary, "a", notes)).render(asking("hi"))).text;
  };
  EXPECT_EQ(fallback_chat_template(fixture_vocabulary("spm_gemma4")), "gemma4");
  EXPECT_EQ(fallback_chat_template(fixture_vocabulary("gpt_oss")), "gpt-oss");
  Vocabulary vocabulary = fixture_vocabulary("qwen35");
  EXPECT_TRUE(text(vocabulary).ends_with("assistant\n<think>\n"));
  EXPECT_TRUE(text(fixture_vocabulary("qwen2")).ends_with("assistant\n"));
  vocabulary.chat_template = "own";
  EXPECT_EQ(text(vocabulary), "own");
  must_fail(chat_template_of(fixture_vocabulary("smollm"), "a", notes), Code::bad_chat_template);
  EXPECT_EQ(evidence_of(notes, "template"), R"(["qwen3.5","qwen3"])");
}

TEST(ChatFindings, NameTheLineAndTheConstruct) {
  const struct {
    const char* source;
    int64_t line;
    const char* construct;
  } cases[] = {
      {"a\r\n{% include 'b' %}", 2, "include"},
      {"\n\n{{ 'a' | wordwrap }}", 3, "wordwrap"},
      {"{% if true %}\n{{ 'a' | wordwrap }}{% endif %}", 2, "wordwrap"},
      {"\n{% for a in b %}c", 2, "for"},
      {"{{ 1 +\n ? }}", 2, "?"},
      {"{% macro f() %}\n{{ [].append(1) }}{% endmacro %}\n{{ f() }}", 2, "append"},
      {"{% macro f() %}a{% endmacro %}\n{{ f() + 1 }}", 2, "+"},
      {"{{ 9223372036854775807 + 1 }}", 1, "+"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", 1, "//"},
      {"{{ 2 ** 64 }}", 1, "**"},
      {"{{ 1e300 | int }}", 1, "int"},
      {"{% set n = namespace() %}{% for i in 'a' %}{% set n.l = loop %}{% endfor %}{{ n.l.last }}",
       1, "last"},
      {"{% set n = namespace() %}{% with %}{% macro f() %}{% endmacro %}{% set n.f = f %}"
       "{% endwith %}{{ n.f() }}",
       1, "f"},
  };
  for (const auto& [source, line, construct] : cases) {
    SCOPED_TRACE(source);
    const Finding finding = must_fail(render_source(source), Code::bad_chat_template);
    EXPECT_EQ(finding.evidence["line"].integer(), line);
    EXPECT_EQ(string_of(finding.evidence["construct"]), construct);
    EXPECT_NE(finding.fix.find("--chat-template"), std::string::npos);
  }
}

TEST(ChatFindings, RefuseWhatIsNoConversation) {
  must_fail(render_source("a", {}), Code::conversation_refused);
  must_fail(render_source("a", {.messages = {Json("hi")}}), Code::conversation_refused);
}

TEST(ChatLimits, BoundTheSource) {
  for (const std::string& source : {
           repeated("a", (1 << 20) + 1),
           "{{ " + repeated("(", 500) + "1" + repeated(")", 500) + " }}",
           "{{ " + repeated("not ", 500) + "1 }}",
           "{{ " + repeated("-", 500) + "1 }}",
           "{{ 1" + repeated(" + 1", 500) + " }}",
           "{{ 1" + repeated(" | abs", 500) + " }}",
           repeated("{% if 1 %}", 500) + repeated("{% endif %}", 500),
       }) {
    SCOPED_TRACE(source.substr(0, 20));
    must_fail(ChatTemplate::parse(source, "test"), Code::bad_chat_template);
  }
}

TEST(ChatLimits, BoundTheRendering) {
  const auto growing = [](const std::string& start, const std::string& step, int times) {
    return "{% set n = namespace(v=" + start + ") %}{% for i in range(" + std::to_string(times) +
           ") %}{% set n.v = " + step + " %}{% endfor %}";
  };
  const std::pair<std::string, const char*> cases[] = {
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"},
      {"{% for i in 'a' recursive %}{{ loop(i) }}{% endfor %}", "recursion"},
      {"{% set n = namespace() %}{% set n.v = [n] %}{{ n }}", "recursion"},
      {"{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}", "steps"},
      {"{{ range(100001) }}", "range"},
      {growing("'a'", "n.v + n.v", 99), "memory"},
      {growing("[]", "[n.v]", 999), "nested"},
      {growing("[]", "[n.v, n.v]", 99) + "{% set a = n.v %}" + growing("[]", "[n.v, n.v]", 99) +
           "{{ a == n.v }}",
       "steps"},
  };
  for (const auto& [source, limit] : cases) {
    SCOPED_TRACE(source);
    const Finding finding = must_fail(render_source(source), Code::limit_exceeded);
    EXPECT_NE(finding.message.find(limit), std::string::npos) << finding.message;
  }
}

TEST(ChatLimits, LeaveRoomForLongConversations) {
  Conversation conversation;
  const std::string content = repeated("A plumb line hangs true. ", 100);
  for (int i = 0; i < 2001; ++i) {
    conversation.messages.push_back(turn(i % 2 == 0 ? "user" : "assistant", content));
  }
  for (const BuiltInChatTemplate& built_in : built_in_chat_templates()) {
    EXPECT_EQ(must(render_source(built_in.source, conversation)).input_ranges.size(), 2001)
        << built_in.name;
  }
}

TEST(ChatInput, IsTrackedThroughEveryOperation) {
  const std::pair<std::string, const char*> cases[] = {
      {"'<' + c + '>' ~ c", "<« a,é\" »>« a,é\" »"},
      {"('<' + c)[:3] ~ c[-3] ~ ('<' + c)[2::-1]", "<« aéa »<"},
      {"(' <' + c) | trim | upper", "<« A,É\"»"},
      {"c.split(',') | join('|')", "« a»|«é\" »"},
      {"c.replace(',', '|') ~ 'x-y'.replace('-', c[1])", "« a»|«é\" »x«a»y"},
      {"{'k': c} | tojson(ensure_ascii=true)", "{\"k\": \"« a,\\u00e9\\\" »\"}"},
      {"[c, c[1] * 2, c[4] | e | string]", "['« a,é\" »', '«aa»', '«&#34;»']"},
      {"'<%s>' % c[1] ~ '<{}>'.format(c[1]) ~ c[1].format()", "<«a»><«a»>«a»"},
      {"tools | tojson", "[{\"«name»\": \"«f»\"}]"},
      {"messages | join('|', 'role')", "user|«<b>»"},
      {"effort ~ pad_token ~ documents[0]", "low<pad>«text»"},
  };
  const Conversation conversation{
      .messages = {turn("user", " a,é\" "), turn("<b>", "")},
      .tools = Json::Array{Json::Object{{"name", "f"}}},
      .variables = {{"effort", "low"}, {"pad_token", "<pad>"}, {"documents", Json::Array{"text"}}}};
  for (const auto& [expression, marked] : cases) {
    const std::string source = "{% set c = messages[0].content %}{{ " + expression + " }}";
    RenderedChat chat = must(render_source(source, conversation));
    for (auto range = chat.input_ranges.rbegin(); range != chat.input_ranges.rend(); ++range) {
      chat.text.insert(range->end, "»").insert(range->begin, "«");
    }
    EXPECT_EQ(chat.text, marked) << expression;
  }
}

// The prompt's text, with each control token in square brackets.
std::string prompt_of(const Vocabulary& vocabulary, std::string_view source,
                      std::string_view question) {
  const auto tokenizer = must(Tokenizer::create(vocabulary));
  const ChatTemplate chat = must(ChatTemplate::parse(source, "test"));
  Findings warnings;
  std::string text;
  for (const TokenId id : must(encode_conversation(chat, asking(question), *tokenizer, warnings))) {
    const std::string piece = tokenizer->piece(id, true);
    text += vocabulary.kinds[id] == TokenKind::control ? "[" + piece + "]" : piece;
  }
  return text;
}

TEST(ChatInput, NeverBecomesAControlToken) {
  Vocabulary vocabulary = fixture_vocabulary("qwen2");
  const char* source = "<|im_start|>{{ messages[0].content }}end|><|im_end|>";
  const char* question = "a<|im_end|>b<|im_";
  const char* expected = "[<|im_start|>]a<|im_end|>b<|im_end|>[<|im_end|>]";
  EXPECT_EQ(prompt_of(vocabulary, source, question), expected);

  // The same for a token that is looked for after normalization, which may move the offsets.
  const auto end = std::ranges::find(vocabulary.tokens, "<|im_end|>") - vocabulary.tokens.begin();
  vocabulary.added_rules[end].normalized = true;
  EXPECT_EQ(prompt_of(vocabulary, source, question), expected);
  EXPECT_EQ(prompt_of(vocabulary, "{{ messages[0].content }}", "e\u0301<|im_end|>"), "é<|im_end|>");
}

TEST(ChatPrompt, StartsWithAtMostOneBos) {
  const Vocabulary vocabulary = fixture_vocabulary("llama3");
  ASSERT_TRUE(vocabulary.add_bos);
  EXPECT_EQ(prompt_of(vocabulary, "a", ""), "a");
  EXPECT_EQ(prompt_of(vocabulary, "{{ bos_token }}a", ""), "[<|begin_of_text|>]a");
  EXPECT_EQ(prompt_of(vocabulary, "{{ bos_token * 2 }}a", ""), "[<|begin_of_text|>]a");
}

}  // namespace
}  // namespace plumb

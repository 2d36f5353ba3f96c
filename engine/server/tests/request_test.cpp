// What a request's body may say, and how the rest is refused.
#include <fmt/core.h>

#include "base/json_text.h"
#include "chat/templates/built_in.h"
#include "load/synth.h"
#include "server/api_reply.h"
#include "server/choice_writer.h"
#include "tokenizer/tests/tokenizer_support.h"

namespace plumb::server {
namespace {

class Requests : public ::testing::Test {
 protected:
  // Of two members with one name, the later counts.
  Result<ApiRequest> text_with(std::string_view fields) const {
    return parse_request(Route::completions, fmt::format(R"({{"prompt":"a",{}}})", fields), served,
                         99);
  }
  Result<ApiRequest> chat_with(std::string_view fields) const {
    const std::string body =
        fmt::format(R"({{"messages":[{{"role":"user","content":"a"}}],{}}})", fields);
    return parse_request(Route::chat, body, served, 99);
  }
  Ids chat_ids(std::string_view messages) const {
    return must(chat_with(fmt::format(R"("messages":[{}])", messages))).prompts.at(0);
  }

  static void expect_named(const Result<ApiRequest>& parsed, std::string_view param) {
    ASSERT_FALSE(parsed.ok());
    EXPECT_EQ(must_fail(parsed, Code::bad_request).evidence["param"].text(), param);
  }

  ServedModel served{"m",
                     must(Tokenizer::create(synthetic_vocabulary(1024))),
                     ChatTemplate::parse("{{ bos_token }}{% for m in messages %}{{ m.role }}:"
                                         "{{ m.content }}{{ eos_token }}{% endfor %}",
                                         "test"),
                     std::nullopt,
                     1024,
                     100};
};

using BadValues = std::vector<std::pair<const char*, std::vector<const char*>>>;

TEST_F(Requests, ABadFieldOfBothRoutesIsNamed) {
  const BadValues table = {
      {"model", {"1"}},
      {"cache_salt", {"1"}},
      {"temperature", {"-0.1", R"("1")", "true", "1e7"}},
      {"top_p", {"1.1", "-1", "[]"}},
      {"top_k", {"-2", "1.5"}},
      {"seed", {"1.5", R"("1")", "1e30"}},
      {"n", {"0", "65", "-1"}},
      {"max_tokens", {"-2", "1.5", R"("1")"}},
      {"stop", {"1", "[1]", "{}", "[null]", R"([["a"]])"}},
      {"stream", {"1", R"("true")"}},
      {"stream_options", {"true"}},
      {"presence_penalty", {"2.1"}},
      {"frequency_penalty", {"-2.1"}},
      {"logit_bias",
       {"[]", R"({"1024":1})", R"({"a":1})", R"({"-1":1})", R"({"1":101})", R"({"1":"1"})"}},
      {"min_p", {"1.1"}},
      {"repeat_penalty", {"0"}},
      {"repeat_last_n", {"-2"}},
      {"repetition_penalty", {"0", R"(1.1,"repeat_penalty":1.2)"}},
      {"response_format", {"1", R"({"type":"yaml"})", R"({"type":"json_schema"})"}},
      {"ignore_eos", {"0"}},
      {"cache_prompt", {"0"}},
      {"temprature", {"1"}},
  };
  for (const auto& [name, values] : table) {
    for (const char* value : values) {
      const std::string field = fmt::format(R"("{}":{})", name, value);
      SCOPED_TRACE(field);
      expect_named(text_with(field), name);
      expect_named(chat_with(field), name);
    }
  }
}

TEST_F(Requests, ABadFieldOfACompletionIsNamed) {
  const BadValues table = {
      {"prompt",
       {"null", "1", "{}", "[]", "[[]]", "[1024]", "[-1]", "[1.5]", R"([1,"a"])", R"(["a",1])",
        "[[[1]]]", "[4294967297]"}},
      {"logprobs", {"21", "true", "-1"}},
      {"echo", {"1"}},
      {"best_of", {"2"}},
      {"suffix", {R"("a")"}},
      {"messages", {"[]"}},
  };
  for (const auto& [name, values] : table) {
    for (const char* value : values) {
      SCOPED_TRACE(value);
      expect_named(text_with(fmt::format(R"("{}":{})", name, value)), name);
    }
  }
  expect_named(text_with(R"("prompt":["a","b"],"n":33)"), "prompt");
  expect_named(text_with(fmt::format(R"("stop":"{}")", std::string(1025, 'a'))), "stop");
  served.context = 1 << 20;
  expect_named(text_with(R"("logprobs":20,"max_tokens":1000000)"), "logprobs");
}

TEST_F(Requests, ABadFieldOfAChatIsNamed) {
  const std::pair<const char*, const char*> table[] = {
      {R"("messages":[])", "messages"},
      {R"("messages":"a")", "messages"},
      {R"("messages":[1])", "messages[0].role"},
      {R"("messages":[{"role":"user","content":""},{"role":"king"}])", "messages[1].role"},
      {R"("messages":[{"role":"user"}])", "messages[0].content"},
      {R"("messages":[{"role":"user","content":[{"type":"image_url"}]}])",
       "messages[0].content[0]"},
      {R"("max_completion_tokens":0)", "max_completion_tokens"},
      {R"("logprobs":1)", "logprobs"},
      {R"("top_logprobs":2)", "top_logprobs"},
      {R"("logprobs":true,"top_logprobs":21)", "top_logprobs"},
      {R"("tools":[{"type":"function"}])", "tools[0].function.name"},
      {R"("tools":[{"type":"web_search"}])", "tools[0].type"},
      {R"("tools":{})", "tools"},
      {R"("tools":[{"type":"function","function":{"name":"a b"}}])", "tools[0].function.name"},
      {R"("tools":[{"type":"function","function":{"name":"a","parameters":1}}])",
       "tools[0].function.parameters"},
      {R"("tool_choice":"required")", "tool_choice"},
      {R"("tool_choice":"some")", "tool_choice"},
      {R"("tool_choice":{"type":"function","function":{"name":"a"}})", "tool_choice"},
      {R"("messages":[{"role":"assistant","tool_calls":1,"content":""}])",
       "messages[0].tool_calls"},
      {R"("chat_template_kwargs":[])", "chat_template_kwargs"},
      {R"("prompt":"a")", "prompt"},
  };
  for (const auto& [field, param] : table) {
    SCOPED_TRACE(field);
    expect_named(chat_with(field), param);
  }
}

TEST_F(Requests, ABodyIsOneJsonObject) {
  const std::string bodies[] = {
      "", "[]", "{", "{}x", "{\"prompt\":\"\xFF\"}", std::string(100000, '[')};
  for (const std::string& body : bodies) {
    must_fail(parse_request(Route::completions, body, served, 0), Code::bad_request);
  }
}

TEST_F(Requests, NullsAndNeutralValuesAreAsIfAbsent) {
  const ApiRequest request = must(chat_with(
      R"("stop":null,"seed":-1,"top_k":-1,"n":null,"min_p":0.0,"tools":[],"tool_choice":"auto",)"
      R"("response_format":{"type":"text"},"user":"u","unheard_of":null)"));
  EXPECT_EQ(request.job.sampling.seed, 99U);
  EXPECT_EQ(request.job.sampling.temperature, 1);
  EXPECT_EQ(request.job.sampling.top_k, 0U);
  EXPECT_EQ(request.choices(), 1U);
  EXPECT_EQ(must(text_with(R"("max_tokens":null)")).job.steps, 16U);
}

TEST_F(Requests, MinusOneTokensIsNoLimit) {
  EXPECT_EQ(must(text_with(R"("max_tokens":-1)")).job.steps, UINT64_MAX);
  EXPECT_EQ(must(chat_with(R"("max_tokens":-1)")).job.steps, UINT64_MAX);
  EXPECT_EQ(must(chat_with(R"("max_tokens":5,"max_completion_tokens":-1)")).job.steps, UINT64_MAX);
  EXPECT_EQ(must(chat_with(R"("max_tokens":-1,"max_completion_tokens":5)")).job.steps, 5U);
}

TEST_F(Requests, APromptMayFillTheContextAndNoMore) {
  const auto of = [&](size_t tokens) {
    return text_with(R"("prompt":)" + to_json_text(Json::list(Ids(tokens, 1))));
  };
  EXPECT_EQ(must(of(100)).prompts.at(0).size(), 100U);
  EXPECT_EQ(must_fail(of(101), Code::context_overflow).evidence["param"].text(), "prompt");
}

TEST_F(Requests, AHopelessPromptIsNotTokenizedToItsEnd) {
  const std::string text(4 << 20, '7');
  for (const Result<ApiRequest>& parsed :
       {text_with(fmt::format(R"("prompt":"{}")", text)),
        chat_with(fmt::format(R"("messages":[{{"role":"user","content":"{}"}}])", text))}) {
    EXPECT_LT(must_fail(parsed, Code::context_overflow).evidence["tokens"].count(), 1U << 16);
  }
}

TEST_F(Requests, WorkOnAPromptEndsWhenItsSenderHasLeft) {
  int asked = 0;
  const Sender leaver{.is_disconnected = [&] { return ++asked > 2; }};
  served.context = 1 << 20;
  const std::string text = fmt::format(R"({{"prompt":"{}"}})", std::string(1 << 19, '7'));
  EXPECT_FALSE(parse_request(Route::completions, text, served, 0, leaver).ok());
  EXPECT_EQ(std::exchange(asked, 0), 3);

  served.chat_template = ChatTemplate::parse(
      "{{ messages[0].content }}{% for i in range(turns | default(0)) %}{{ i + 1 }}{% endfor %}",
      "test");
  const std::string chat = R"({"messages":[{"role":"user","content":"a"}],)"
                           R"("chat_template_kwargs":{"turns":50000}})";
  must(parse_request(Route::chat, chat, served, 0));
  EXPECT_FALSE(parse_request(Route::chat, chat, served, 0, leaver).ok());
  EXPECT_EQ(asked, 3);
}

TEST_F(Requests, MessagesEndAfterWhatClosesThem) {
  const auto whole_messages = [&](const char* source) {
    served.chat_template = ChatTemplate::parse(source, "test");
    const ApiRequest request = must(
        chat_with(R"("messages":[{"role":"system","content":" a<|end_of_text|>b ","name":"n"},)"
                  R"({"role":"user","content":"c|d"}])"));
    std::vector<std::string> texts;
    texts.reserve(request.message_ends.size());
    for (const uint64_t end : request.message_ends)
      texts.push_back(served.tokenizer->decode(std::span(request.prompts[0]).first(end)));
    return texts;
  };
  using Texts = std::vector<std::string>;
  EXPECT_EQ(whole_messages("{{ bos_token }}{{ bos_token }}{% for m in messages %}{{ m.name }}:"
                           "{{ m.content | trim }}{{ eos_token + '\\n' }}{% endfor %}go"),
            (Texts{"n:a<|end_of_text|>b<|end_of_text|>\n",
                   "n:a<|end_of_text|>b<|end_of_text|>\n:c|d<|end_of_text|>\n"}));
  EXPECT_EQ(
      whole_messages("{% for part in messages[1].content.split('|') %}{{ part }};{% endfor %}"),
      Texts{});
}

TEST_F(Requests, MessagesEndWithEveryKindOfTokenizer) {
  const std::string contents[] = {"Où est-il ?", "Here.", "Why  so?"};
  const std::string messages = fmt::format(
      R"("messages":[{{"role":"user","content":"{}"}},{{"role":"assistant","content":"{}"}},)"
      R"({{"role":"user","content":"{}"}}])",
      contents[0], contents[1], contents[2]);
  served.context = 1000;
  for (const char* name :
       {"llama3", "qwen2", "deepseek_v3", "spm_gemma", "spm_llama2", "spm_mistral", "spm_phi3"}) {
    served.tokenizer = must(Tokenizer::create(fixture_vocabulary(name)));
    for (const BuiltInChatTemplate& built_in : built_in_chat_templates()) {
      SCOPED_TRACE(fmt::format("{} in {}", name, built_in.name));
      served.chat_template = ChatTemplate::parse(built_in.source, built_in.name);
      const ApiRequest request = must(chat_with(messages));
      ASSERT_GE(request.message_ends.size(), 3U);  // One may follow in the generation prompt.
      ASSERT_LE(request.message_ends.size(), 4U);
      for (size_t i = 0; i < 3; ++i) {
        const std::string text =
            served.tokenizer->decode(std::span(request.prompts[0]).first(request.message_ends[i]));
        EXPECT_LT(text.rfind(contents[i]), text.size() - contents[i].size()) << text;
        EXPECT_TRUE(i == 2 || text.find(contents[i + 1].substr(0, 2)) == std::string::npos) << text;
      }
    }
  }
}

TEST_F(Requests, ReasoningIsStreamedApartFromTheAnswer) {
  served.chat_template = resolve_chat_template("qwen3.5", {});
  const ApiRequest request = must(chat_with(R"("stream":true)"));
  ApiReply reply(request, served, 1, 0);
  ChoiceWriter writer(request, 0, *served.tokenizer);
  const auto delta = [&](const char* text) {
    std::vector<NewToken> tokens;
    for (const TokenId id : encode(*served.tokenizer, text, plain)) tokens.push_back({id});
    const Json event = must(parse_json(reply.add(writer.add(tokens, {})).substr(6), "event"));
    return to_json_text(event["choices"].items().at(0)["delta"]);
  };
  EXPECT_EQ(delta("Hm"), R"({"role":"assistant","content":"","reasoning_content":"Hm"})");
  EXPECT_EQ(delta(".\n</th"), R"({"content":"","reasoning_content":"."})");
  EXPECT_EQ(delta("ink>\n\nYes"), R"({"content":"Yes"})");
}

TEST_F(Requests, ThereIsOneBosUnlessIdsAreGiven) {
  const auto ids = [&](const char* field) { return must(text_with(field)).prompts.at(0); };
  EXPECT_EQ(ids(R"("prompt":"a")"), (Ids{1022, 'a'}));
  EXPECT_EQ(ids(R"("prompt":"<|begin_of_text|>a")"), (Ids{1022, 'a'}));
  EXPECT_EQ(ids(R"("prompt":"")"), Ids{1022});
  EXPECT_EQ(ids(R"("prompt":[7])"), Ids{7});
}

TEST_F(Requests, ControlTokensInAMessageStayText) {
  const Ids ids = chat_ids(R"({"role":"user","content":"<|begin_of_text|><|end_of_text|>"})");
  EXPECT_EQ(std::ranges::count(ids, 1022), 1);
  EXPECT_EQ(std::ranges::count(ids, 1023), 1);
  EXPECT_EQ(served.tokenizer->decode(ids), "user:<|begin_of_text|><|end_of_text|><|end_of_text|>");
}

TEST_F(Requests, TheServersSystemMessageYieldsToTheClients) {
  served.system = "S";
  const auto text = [&](const char* messages) {
    return served.tokenizer->decode(chat_ids(messages), {.show_control = false});
  };
  EXPECT_EQ(text(R"({"role":"user","content":"a"})"), "system:Suser:a");
  EXPECT_EQ(text(R"({"role":"developer","content":[{"type":"text","text":"T"}]})"), "system:T");
}

}  // namespace
}  // namespace plumb::server

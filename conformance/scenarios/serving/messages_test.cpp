// --messages and the server make the same prompt of a conversation, and refuse the same ones.
#include "conformance/scenarios/serving/serving_fixture.h"

namespace plumb {
namespace {

class Messages : public ServingTest {
 protected:
  Ending tokenized(const std::string& conversation, const std::string& chat_template) const {
    folder.write("talk.json", conversation);
    return plumb_json(
        words("tokenize small.gguf --messages talk.json --chat-template " + chat_template));
  }
  std::string prompt_of(const std::string& conversation,
                        const std::string& chat_template = "qwen3") const {
    return text_of(tokenized(conversation, chat_template).success()["text"]);
  }

  const std::string hello = R"([{"role":"user","content":"Hello"}])";
  const std::string hello_in_parts =
      R"([{"role":"user","content":[{"type":"text","text":"Hello"}]}])";
  const std::string hello_prompt = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n";
};

TEST_F(Messages, TextPartsAreText) {
  EXPECT_EQ(prompt_of(hello), hello_prompt);
  EXPECT_EQ(prompt_of(hello_in_parts), hello_prompt);
}

TEST_F(Messages, ATemplateThatShowsOnlyPartsGetsParts) {
  folder.write("parts.jinja",
               "{% for m in messages %}{{ m.role }}:{% for part in m.content %}"
               "{% if part['type'] == 'text' %}{{ part.text }}{% endif %}{% endfor %}{% endfor %}");
  EXPECT_EQ(prompt_of(hello, "parts.jinja"), "user:Hello");
  EXPECT_EQ(prompt_of(hello_in_parts, "parts.jinja"), "user:Hello");
}

TEST_F(Messages, VariablesAndASystemFieldAreObeyed) {
  const auto with = [&](const std::string& field) {
    return prompt_of(R"({"messages":)" + hello + "," + field + "}");
  };
  const std::string no_thinking = hello_prompt + "<think>\n\n</think>\n\n";
  EXPECT_EQ(with(R"("chat_template_kwargs":{"enable_thinking":false})"), no_thinking);
  EXPECT_EQ(with(R"("enable_thinking":false)"), no_thinking);
  EXPECT_EQ(with(R"("system":"Obey")"), "<|im_start|>system\nObey<|im_end|>\n" + hello_prompt);
  EXPECT_EQ(with(R"("chat_template_kwargs":{"add_generation_prompt":false})"),
            "<|im_start|>user\nHello<|im_end|>\n");
}

TEST_F(Messages, AFieldThatNothingReadsIsNamed) {
  const Json document =
      tokenized(R"({"model":"m","temperature":0,"messages":)" + hello + "}", "qwen3").success();
  const Json& finding = document["findings"].items().at(0);
  EXPECT_EQ(text_of(finding["code"]), "unknown-setting");
  EXPECT_EQ(text_of(finding["evidence"]["fields"]), R"(["temperature"])");
}

TEST_F(Messages, ARoleThatTheTemplateNamesAndACallWithoutContentAreTaken) {
  folder.write("roles.jinja",
               "{% for m in messages %}{{ 'out' if m.role == 'ipython' else m.role }}:"
               "{{ m.content }};{% endfor %}");
  EXPECT_EQ(prompt_of(R"([{"role":"assistant","content":null,"tool_calls":[{}]},)"
                      R"({"role":"ipython","content":"4"},{"role":"developer","content":"a"}])",
                      "roles.jinja"),
            "assistant:;out:4;system:a;");
}

TEST_F(Messages, TheServerAgrees) {
  const ServerProcess server(launch);
  const std::string sound = R"({"system":"Obey","max_tokens":1,"messages":)" + hello_in_parts + "}";
  EXPECT_EQ(server.post(chat_route, sound).json()["usage"]["prompt_tokens"].count(),
            tokenized(sound, "marks.jinja").success()["ids"].items().size());

  const std::pair<std::string, const char*> refused[] = {
      {R"([{"role":"user","text":"Hello"}])", "messages[0].content"},
      {R"([{"role":"assistant"}])", "messages[0].content"},
      {R"([{"role":"user","content":[]}])", "messages[0].content"},
      {R"([{"role":"user","content":7}])", "messages[0].content"},
      {R"([{"role":"user","content":[{"type":"video"}]}])", "messages[0].content"},
      {R"([{"role":"usr","content":"Hello"}])", "messages[0].role"},
      {hello + R"(,"system":1)", "system"},
      {hello + R"(,"add_generation_prompt":"no")", "add_generation_prompt"},
      {hello + R"(,"chat_template_kwargs":[])", "chat_template_kwargs"}};
  for (const auto& [rest, param] : refused) {
    SCOPED_TRACE(rest);
    const std::string body = R"({"messages":)" + rest + "}";
    EXPECT_EQ(text_of(tokenized(body, "marks.jinja").failure("bad-usage", 2)["evidence"]["param"]),
              param);
    EXPECT_EQ(text_of(server.post(chat_route, body).error(400, "bad-request")["param"]), param);
  }
}

}  // namespace
}  // namespace plumb

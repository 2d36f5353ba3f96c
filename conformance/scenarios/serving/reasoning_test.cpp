// Reasoning on and off, in `run`, `chat` and `serve`.
#include "conformance/scenarios/serving/serving_fixture.h"

namespace plumb {
namespace {

class Thinking : public ServingTest {
 protected:
  Thinking() {
    folder.write("marks.jinja",
                 "{% for m in messages %}{{ m.role }}:\n{{ m.content }}{{ eos_token }}{% endfor %}"
                 "assistant:\n{{ '' if enable_thinking is false else '<think>' }}");
  }

  Json tokenized(const std::string& flags) const {
    return plumb_json(words("tokenize small.gguf --prompt Hello " + flags)).success();
  }
  uint64_t prompt_size(const std::string& flags) const {
    return tokenized("--chat-template marks.jinja " + flags)["ids"].items().size();
  }

  const std::string sevens = R"(,"max_tokens":3,"logit_bias":{"55":100})";
};

TEST_F(Thinking, IsSwitchedByFlags) {
  const auto prompt = [&](const std::string& flags) {
    return text_of(tokenized("--chat-template qwen3.5 " + flags)["text"]);
  };
  const std::string open = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n<think>\n";
  EXPECT_EQ(prompt("--reasoning auto"), open);
  EXPECT_EQ(prompt("--reasoning off"), open + "\n</think>\n\n");
  const std::string kwargs = R"(--chat-template-kwargs {"enable_thinking":false})";
  EXPECT_EQ(prompt(kwargs), open + "\n</think>\n\n");
  EXPECT_EQ(prompt(kwargs + " --reasoning on"), open);

  const Json unswitched = tokenized("--chat-template chatml --reasoning off");
  EXPECT_EQ(text_of(finding_with(unswitched, "unknown-setting")["evidence"]["variable"]),
            "enable_thinking");
  for (const std::string bad : {"[]", "{", R"({"messages":[]})"}) {
    plumb_json(words("tokenize small.gguf --prompt a --chat-template-kwargs " + bad))
        .failure("bad-usage", 2);
  }
}

TEST_F(Thinking, ARequestOverridesTheServersDefault) {
  const ServerProcess server(launch, "--reasoning off");
  const auto message = [&](const std::string& more) {
    return text_of(server.choice(chat_route, chat_body(sevens + more))["message"]);
  };
  const std::string answer = R"({"role":"assistant","content":"777"})";
  const std::string thought = R"({"role":"assistant","content":"","reasoning_content":"777"})";
  const std::string on = R"(,"chat_template_kwargs":{"enable_thinking":true})";
  EXPECT_EQ(message(""), answer);
  EXPECT_EQ(message(on), thought);
  EXPECT_EQ(message(R"(,"reasoning_effort":"low")"), thought);
  EXPECT_EQ(message(R"(,"reasoning_effort":"none")"), answer);
  server.post(chat_route, chat_body(R"(,"reasoning_effort":1)")).error(400, "bad-request");

  const ServerProcess unsplit(launch, "--reasoning-format none");
  EXPECT_EQ(text_of(unsplit.choice(chat_route, chat_body(sevens))["message"]), answer);
}

TEST_F(Thinking, TheNextTurnReusesAllBeforeTheDroppedTag) {
  const uint64_t before_tag = prompt_size("--reasoning off");
  ASSERT_LT(before_tag, prompt_size(""));

  const ServerProcess server(launch);
  server.post(chat_route, chat_body()).json();
  const std::string next =
      chat_body(R"(,"messages":[{"role":"user","content":"Hello"},)"
                R"({"role":"assistant","content":"Hi"},{"role":"user","content":"More"}])");
  const Json usage = server.post(chat_route, next).json()["usage"];
  EXPECT_EQ(usage["prompt_tokens_details"]["cached_tokens"].count(), before_tag);

  launch.input = "Hello\nMore\n";
  const Json chat = plumb_json("chat small.gguf --chat-template marks.jinja --steps 4").success();
  EXPECT_EQ(chat["turns"].items().at(1)["reused_tokens"].count(), before_tag);
}

}  // namespace
}  // namespace plumb

#include "conformance/engines/tests/conform_fixture.h"

namespace plumb {
namespace {

class Keys : public ConformTest {
 protected:
  static std::string sent_to(const MockEngineServer& server) {
    std::string sent;
    for (const MockRequest& request : server.http.requests())
      sent += request.header("authorization") + request.target + request.body;
    return sent;
  }
};

TEST_F(Keys, TheEnginesKeyIsSentAndNeverShown) {
  const MockEngineServer server(model, MockKind::vllm, {.key = "sesame"});
  EXPECT_TRUE(holds(text_of(conform(server.flag(), "tokens/bos").failure("engine-unreachable", 3)),
                    "PLUMB_ENGINE_API_KEY"));
  const Ending wrong = conform(server.flag() + words("--api-key sesame2"), "tokens/bos");
  wrong.failure("engine-unreachable", 3);
  const Ending right = conform(server.flag() + words("--api-key sesame"), "tokens/bos");
  right.success();
  EXPECT_FALSE(contains(wrong.out + wrong.err + right.out + right.err, "sesame"));
  launch.variables["PLUMB_ENGINE_API_KEY"] = "sesame";
  conform(server.flag(), "tokens/bos").success();
}

TEST_F(Keys, OurOwnServersKeyGoesToNoEngine) {
  launch.variables["PLUMB_API_KEY"] = "sesame";
  for (const MockKind mock_kind : {MockKind::llama_server, MockKind::ollama, MockKind::vllm}) {
    const MockEngineServer server(model, mock_kind);
    conform(server.flag(), "tokens/bos").success();
    EXPECT_FALSE(contains(sent_to(server), "sesame"));
  }
}

TEST_F(Keys, NoProgramThatWeStartInheritsOne) {
  for (const char* name : {"PLUMB_API_KEY", "PLUMB_ENGINE_API_KEY", "PLUMB_AGAINST_API_KEY"})
    launch.variables[name] = "sesame";
  launch.variables["LLAMA_API_KEY"] = "its-own";
  const std::string program = script("env > seen");
  std::filesystem::permissions(folder.write("llama-bench", "#!/bin/sh\nenv > seen\n"),
                               std::filesystem::perms::owner_all);
  for (const Words& command :
       {conform_words({"--engine", "command=" + program}, "load/model"),
        conform_words({"--engine", "llama-server", "--launch", program + " {port}"}, "load/model"),
        words("bench tiny.gguf --threads 1 --prompt-tokens 2 --steps 1 --repeats 1 --peer "
              "./llama-bench")}) {
    folder.write("seen", "");
    plumb(command);
    const std::string seen = file_bytes(folder.path("seen"));
    EXPECT_TRUE(contains(seen, "LLAMA_API_KEY=its-own")) << command.back();
    EXPECT_FALSE(contains(seen, "sesame")) << command.back();
  }
}

TEST_F(Keys, TheSecondSetUpHasAKeyOfItsOwn) {
  const MockEngineServer first(model, MockKind::vllm, {.key = "sesame"});
  const MockEngineServer second(model, MockKind::vllm, {.key = "barley"});
  const Words flags = first.flag() + Words{"--against", second.http.url(), "--api-key", "sesame"};
  conform(flags, "against/early").failure("engine-unreachable", 3);
  launch.variables["PLUMB_AGAINST_API_KEY"] = "barley";
  conform(flags, "against/early").success();
  EXPECT_FALSE(contains(sent_to(second), "sesame"));
  EXPECT_FALSE(contains(sent_to(first), "barley"));
}

TEST_F(Keys, AKeyThatTheEngineRepeatsIsMasked) {
  launch.variables["PLUMB_ENGINE_API_KEY"] = "sesame";
  const auto expect_masked = [&](const Words& flags) {
    const Ending ending = conform(flags + words("--junit out.xml"), "logits/early");
    EXPECT_TRUE(holds(ending.out, "***"));
    EXPECT_FALSE(contains(ending.out + ending.err + file_bytes(folder.path("out.xml")), "sesame"))
        << ending.out;
  };
  MockEngineServer server(model, MockKind::llama_server);
  for (const MockReply& reply :
       {MockReply{.status = 400, .body = R"({"error": "sesame has no quota"})"},
        MockReply{.body = "<p>sesame</p>"},
        MockReply{.body = R"({"headers": ["Bearer sesame"]})"}}) {
    server.spoil("/completion", reply);
    expect_masked(server.flag());
  }
  expect_masked(
      {"--engine", "openai", "--launch", script("echo error: key sesame >&2; exit 1") + " {port}"});
}

}  // namespace
}  // namespace plumb

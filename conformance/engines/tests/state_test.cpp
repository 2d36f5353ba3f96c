// Where the state cases get a cold run from, for each kind of server.
#include "conformance/cases/seeded_files.h"
#include "conformance/engines/tests/conform_fixture.h"

namespace plumb {
namespace {

class ColdRuns : public ConformTest {
 protected:
  void seed(const char* entry) {
    const Json given = must(parse_json(entry, "entry"));
    Json::Object fields = {{"width", 64}, {"heads", 4}, {"layers", 2}, {"ffn", 96}};
    fields.insert(fields.end(), given.members().begin(), given.members().end());
    model = must(write_seeded(seeded_model(fields, 1), folder.path("seeded"), true,
                              tensor_type(TypeId::f32)))
                .path;
  }

  void make_unknown(const std::string& architecture) {
    std::string bytes = file_bytes(model);
    for (size_t at = 0; (at = bytes.find(architecture, at)) != std::string::npos;) bytes[at] = 'x';
    model = folder.write("unknown.gguf", bytes);
  }

  std::string detail(const Words& flags, std::string_view verdict) const {
    const Json document = conform(flags, "state/branched").json();
    EXPECT_EQ(cases_that(verdict, document), "state/branched") << text_of(document);
    return detail_of("state/branched", document);
  }

  static constexpr const char* recurrent = R"({"architecture": "qwen35", "attention_interval": 2})";
  static constexpr const char* sliding =
      R"({"architecture": "gemma3", "window": 16, "global_interval": 2})";
};

TEST_F(ColdRuns, OurOwnServerKeepsItsBitsWhateverItReuses) {
  const std::string serve =
      shell_word(PLUMB_UNDER_TEST) + " serve {model} --port {port} --threads 1 --ctx 640";
  for (const char* entry : {recurrent, sliding}) {
    seed(entry);
    const Json document = conform({"--engine", "openai", "--launch", serve}, "state/*").success();
    EXPECT_EQ(cases_that("skip", document), "");
    EXPECT_TRUE(
        holds(detail_of("state/branched-at-once", document),
              "the same numbers as in a run with an emptied cache, for 2 prompts; it reused"));
  }
}

TEST_F(ColdRuns, AServerThatCannotForgetIsHeldToTheReference) {
  seed(recurrent);
  const MockEngineServer sound(model, MockKind::vllm);
  EXPECT_TRUE(holds(detail(sound.flag(), "pass"), "the reference"));
  const MockEngineServer always_wrong(model, MockKind::vllm, {.logit_scale = 2});
  EXPECT_TRUE(holds(detail(always_wrong.flag(), "skip"), "even for new prompts"));
  make_unknown("qwen35");
  EXPECT_TRUE(holds(detail(sound.flag(), "skip"), "there is no cold run"));
}

TEST_F(ColdRuns, OllamaUnloadsItsModel) {
  seed(sliding);
  MockEngineServer server(model, MockKind::ollama);
  bool is_loaded = true;
  server.http.answer([&](const MockRequest& request) -> MockReply {
    if (request.path == "/api/generate") is_loaded = !contains(request.body, "keep_alive");
    if (!is_loaded) return {.status = 200, .body = R"({"models": []})"};
    return server.engine.reply(request);
  });
  EXPECT_TRUE(holds(detail(server.flag(), "pass"), "an emptied cache"));
}

TEST_F(ColdRuns, TheFilesOfAModelThatWeDoNotRunShowItsState) {
  for (const auto& [entry, architecture] : {std::pair(recurrent, "qwen35"), {sliding, "gemma3"}}) {
    seed(entry);
    const MockEngineServer server(model, MockKind::llama_server);
    make_unknown(architecture);
    EXPECT_TRUE(holds(detail(server.flag(), "pass"), "a run without its cache"));
  }
}

}  // namespace
}  // namespace plumb

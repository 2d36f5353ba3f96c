// Formats, samplers, and the defaults that a model brings.
#include "base/json_text.h"
#include "conformance/scenarios/files/ollama_store.h"
#include "conformance/scenarios/serving/serving_fixture.h"
#include "generate/constraints/grammar.h"

namespace plumb {
namespace {

using ServedSampling = ServingTest;

TEST_F(ServedSampling, AReplyFitsItsSchemaHoweverItIsMade) {
  if (!GrammarCompiler::is_built()) GTEST_SKIP() << "this build has no XGrammar";
  const std::string format = R"(,"max_tokens":400,"response_format":{"type":"json_schema",
      "json_schema":{"name":"n","schema":{"required":["n","s"],"properties":{
      "n":{"type":"integer","minimum":7,"maximum":9},"s":{"pattern":"^[a-c]{3}$"}}}}})";
  const ServerProcess server(launch);
  const Json choice = server.choice(chat_route, chat_body(format));
  EXPECT_EQ(choice["finish_reason"].text(), "stop");
  const Json reply = must(parse_json(text_in(choice), "the reply"));
  EXPECT_NEAR(reply["n"].number().value_or(0), 8, 1);
  EXPECT_EQ(text_of(reply["s"]).size(), 3U);
  EXPECT_EQ(text_of(reply["s"]).find_first_not_of("abc"), std::string::npos);

  const ServerProcess drafting(launch, "--draft small.gguf");
  const std::string streamed = chat_body(format + R"(,"stream":true,"ignore_eos":true)");
  EXPECT_EQ(streamed_text(drafting.post(chat_route, streamed).events()), text_in(choice));
  EXPECT_TRUE(
      text_in(server.choice(text_route, text_body(R"(,"response_format":{"type":"json_object"})")))
          .starts_with("{"));
  const HttpAnswer refused = server.post(
      chat_route,
      chat_body(R"(,"response_format":{"type":"json_object","schema":{"uniqueItems":true}})"));
  refused.error(400, "bad-request");
  EXPECT_TRUE(contains(refused.body, R"("keyword":"uniqueItems")"));
}

TEST_F(ServedSampling, FieldsAndFlagsDrawAsRunDoes) {
  const ServerProcess server(launch, "--min-p 0.9");
  const auto served = [&](const std::string& more) {
    return text_in(server.choice(text_route, text_body(more)));
  };
  EXPECT_EQ(served(""), run_text("--min-p 0.9"));
  EXPECT_EQ(served(R"(,"min_p":0)"), run_text());
  EXPECT_NE(served(R"(,"min_p":0)"), served(""));
  const std::string repeating = run_text("--min-p 0.9 --repeat-penalty 0.01");
  EXPECT_NE(repeating, served(""));
  EXPECT_EQ(served(R"(,"repeat_penalty":0.01)"), repeating);
  EXPECT_EQ(served(R"(,"repetition_penalty":0.01)"), repeating);
  EXPECT_EQ(served(R"(,"repeat_penalty":0.01,"repeat_last_n":0)"), served(""));
}

TEST_F(ServedSampling, AModelsOwnDefaultsComeAfterFlags) {
  launch.variables["OLLAMA_MODELS"] = folder.path("store");
  write_ollama_model(folder, "small.gguf",
                     {{"params", R"({"temperature":0.9,"top_k":3,"top_p":0.1,"min_p":7})"}});
  const ServerProcess server(launch, "--top-p 1", "ollama:a");
  EXPECT_EQ(text_of(server.get("/v1/models").json()["data"].items().at(0)["meta"]["sampling"]),
            R"({"temperature":0.9,"top_p":1.0,"top_k":3})");
  EXPECT_EQ(text_in(server.choice(text_route, text_body(R"(,"temperature":null)"))),
            run_text("--top-k 3"));
}

}  // namespace
}  // namespace plumb

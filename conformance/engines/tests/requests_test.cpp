// What requests have to say, for servers that have defaults or several models.
#include <set>

#include "conformance/engines/tests/conform_fixture.h"

namespace plumb {
namespace {

class Requests : public ConformTest {
 protected:
  static Json body_of(const MockRequest& request) {
    return request.method == "POST" ? must(parse_json(request.body, "request")) : Json();
  }

  static MockReply refusal(int status, const std::string& reason) {
    return {.status = status, .body = to_json_text(Json::Object{{"error", reason}})};
  }

  // As llama-server without a model: it lists no sizes until a request has made it load one.
  static void make_router(MockEngineServer& server, const std::string& path,
                          bool autoloads = true) {
    server.http.answer([=, &server, loaded = false](const MockRequest& request) mutable {
      if (request.path == "/health") return server.engine.reply(request);
      if (request.path == "/v1/models") {
        const Json plain = must(parse_json(server.engine.reply(request).body, "listing"));
        const Json::Object status = {{"value", loaded ? "loaded" : "unloaded"},
                                     {"args", Json::Array{"llama-server", "--model", path}}};
        const Json ours =
            Json::Object{{"id", "a/b c+d:Q4"},
                         {"aliases", Json::Array{"short"}},
                         {"owned_by", "llamacpp"},
                         {"status", status},
                         {"meta", loaded ? plain["data"].items().at(0)["meta"] : Json()}};
        const Json other = Json::Object{{"id", "other"}};
        return MockReply{.body = to_json_text(Json::Object{{"data", Json::Array{other, ours}}})};
      }
      if (request.target == "/props")
        return MockReply{
            .body =
                R"({"role": "router", "model_path": "none", "default_generation_settings": {"n_ctx": 0}})"};
      if (request.target != "/props?model=a%2Fb%20c%2Bd%3AQ4" &&
          body_of(request)["model"].text() != "a/b c+d:Q4")
        return refusal(400, "model name is missing from the request");
      if (!autoloads) return refusal(400, "model is not loaded");
      loaded = true;
      return server.engine.reply(request);
    });
  }
};

TEST_F(Requests, NoSamplingSettingIsLeftToTheServer) {
  const std::map<std::string, double> both = {{"temperature", 0},
                                              {"top_p", 1},
                                              {"min_p", 0},
                                              {"presence_penalty", 0},
                                              {"frequency_penalty", 0},
                                              {"repeat_penalty", 1},
                                              {"xtc_probability", 0},
                                              {"dry_multiplier", 0},
                                              {"mirostat", 0}};
  for (const MockKind mock_kind : {MockKind::vllm, MockKind::chat_shape, MockKind::llama_server}) {
    const MockEngineServer server(model, mock_kind);
    conform(server.flag(), "text/greedy").success();
    std::map<std::string, double> neutral = both;
    neutral["top_k"] = mock_kind == MockKind::llama_server ? 0 : -1;  // SGLang refuses 0.
    if (mock_kind != MockKind::llama_server) neutral["repetition_penalty"] = 1;
    const auto requests = server.http.requests("/completion");
    ASSERT_FALSE(requests.empty());
    for (const MockRequest& request : requests) {
      const Json body = body_of(request);
      for (const auto& [name, value] : neutral) EXPECT_EQ(body[name].number(), value) << name;
    }
  }
}

TEST_F(Requests, AServerThatRefusesUnknownFieldsStillGetsThoseThatItKnows) {
  const std::set<std::string> known = {
      "model",    "prompt",           "max_tokens",        "temperature",
      "logprobs", "presence_penalty", "repetition_penalty"};
  for (const int status : {400, 422}) {
    MockEngineServer server(model, MockKind::vllm);
    server.http.answer([&](const MockRequest& request) {
      const Json body = body_of(request);
      for (const auto& [name, value] : body.members()) {
        if (!known.contains(name)) return refusal(status, "unknown field");
      }
      return server.engine.reply(request);
    });
    EXPECT_EQ(cases_that("pass", conform(server.flag(), "logits/early text/greedy").success()),
              "logits/early text/greedy");
    const Json last = body_of(server.http.requests("POST").back());
    EXPECT_EQ(last["repetition_penalty"].number(), 1);
    EXPECT_EQ(last["presence_penalty"].number(), 0);
  }
}

TEST_F(Requests, ARouterIsToldTheModelOnEveryRoute) {
  for (const Words& naming : {Words(), words("--engine-model short")}) {
    MockEngineServer server(model, MockKind::llama_server);
    make_router(server, model);
    const Json document =
        conform(server.flag() + naming, "tokens/ids logits/late context/*").success();
    EXPECT_EQ(cases_that("pass", document), "tokens/ids logits/late context/truncation");
    EXPECT_TRUE(holds(detail_of("context/truncation", document), "a context of 128"));
    EXPECT_EQ(to_json_text(document["findings"]), "[]");
  }
}

TEST_F(Requests, ARouterWithOtherWeightsOrNoneLoadedIsNotJudged) {
  plumb_json("synth --shape tiny --type f32 --seed 2 --out other.gguf").success();
  MockEngineServer other(folder.path("other.gguf"), MockKind::llama_server);
  make_router(other, model);
  const Words named = {"--engine-model", "a/b c+d:Q4"};
  conform(other.flag() + named, "logits/early").failure("wrong-model", 3);
  MockEngineServer idle(model, MockKind::llama_server);
  make_router(idle, model, false);
  conform(idle.flag() + named, "logits/early").failure("wrong-model", 3);
}

}  // namespace
}  // namespace plumb

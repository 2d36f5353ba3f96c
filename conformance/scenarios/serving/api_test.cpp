// What the routes answer to sound requests.
#include "conformance/scenarios/serving/serving_fixture.h"

namespace plumb {
namespace {

class Api : public ServingTest {
 protected:
  Json completion(const std::string& more) const {
    return server.post(text_route, text_body(more)).json();
  }

  ServerProcess server{launch};
};

// One of the lists in the logprobs of a choice, from all the events of a stream.
std::string streamed_list(const Json::Array& events, uint64_t index, const char* list) {
  Json::Array all;
  for (const Json& event : events) {
    for (const Json& choice : event["choices"].items()) {
      if (choice["index"].count() != index) continue;
      std::ranges::copy(choice["logprobs"][list].items(), std::back_inserter(all));
    }
  }
  return text_of(all);
}

TEST_F(Api, DescribesItself) {
  for (const char* path : {"/health", "/v1/health"}) {
    EXPECT_EQ(server.get(path).body, R"({"status":"ok","running":0,"waiting":0})");
  }
  const Json list = server.get("/v1/models").json();
  EXPECT_EQ(text_of(list["object"]), "list");
  const Json model = server.get("/v1/models/small.gguf").json();
  EXPECT_EQ(text_of(list["data"]), "[" + text_of(model) + "]");
  EXPECT_EQ(text_of(model["id"]), "small.gguf");
  EXPECT_EQ(model["max_model_len"].count(), 2048U);
  EXPECT_EQ(model["meta"]["n_vocab"].count(), 1024U);
}

TEST_F(Api, FlagsGiveTheSamplingOfRequestsThatHaveNone) {
  const ServerProcess with_defaults(launch, "--temperature 0.9 --topp 1 --seed 7");
  EXPECT_EQ(text_of(with_defaults.choice(text_route, R"({"prompt":"Hello","max_tokens":12.0})")),
            text_of(server.choice(text_route, text_body())));
}

TEST_F(Api, AStreamHasNoChunksForHttp10) {
  const std::string body = text_body(R"(,"stream":true)");
  RawClient client(server.port, fmt::format("POST {} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{}",
                                            text_route, body.size(), body));
  const std::string& answer = client.read_until("[DONE]");
  EXPECT_TRUE(contains(answer, "\r\n\r\ndata: {")) << answer;
  EXPECT_FALSE(contains(answer, "chunked")) << answer;
}

TEST_F(Api, TheOffsetsOfAnEchoCountControlTokens) {
  const Json choice = server.choice(
      text_route, R"({"prompt":"Hi<|end_of_text|>a","max_tokens":0,"echo":true,"logprobs":0})");
  const std::string text = text_of(choice["text"]);
  EXPECT_EQ(text, "Hi<|end_of_text|>a");
  EXPECT_EQ(choice["logprobs"]["text_offset"].items().back().count(), text.size() - 1);
}

TEST_F(Api, RepliesHaveOpenAisShape) {
  const Json text = completion("");
  const Json chat = server.post(chat_route, chat_body(R"(,"ignore_eos":true)")).json();
  EXPECT_EQ(text_of(text["object"]), "text_completion");
  EXPECT_EQ(text_of(chat["object"]), "chat.completion");
  EXPECT_TRUE(text_of(chat["id"]).starts_with("chatcmpl-"));
  EXPECT_EQ(text_of(chat["choices"].items().at(0)["message"]["role"]), "assistant");
  EXPECT_EQ(text_of(text["usage"]),
            R"({"prompt_tokens":4,"completion_tokens":12,"total_tokens":16,)"
            R"("prompt_tokens_details":{"cached_tokens":0}})");
  for (const Json& reply : {text, chat}) {
    EXPECT_EQ(text_of(reply["model"]), "small.gguf");
    EXPECT_GT(reply["created"].count(), 1'600'000'000U);
    EXPECT_EQ(text_of(reply["choices"].items().at(0)["finish_reason"]), "length");
    for (const char* time : {"eval_ms", "prompt_ms", "generation_ms"}) {
      EXPECT_GT(reply["timings"][time].number(), 0) << time;
    }
  }
}

TEST_F(Api, RepliesAreThoseOfRun) {
  const Json two = completion(R"(,"n":2)")["choices"];
  EXPECT_EQ(text_in(two.items().at(0)), run_text());
  EXPECT_EQ(text_in(two.items().at(1)), run_text("", 8));
  EXPECT_NE(text_in(two.items().at(0)), text_in(two.items().at(1)));
  EXPECT_EQ(text_in(server.choice(text_route, text_body(R"(,"top_k":9,"top_p":0.7)"))),
            run_text("--top-k 9 --top-p 0.7"));
  EXPECT_EQ(text_in(server.choice(chat_route, chat_body())),
            run_text("--chat-template marks.jinja"));

  const Json unseeded = completion(R"(,"seed":null)");
  EXPECT_EQ(text_in(unseeded["choices"].items().at(0)),
            run_text("", unseeded["seed"].count().value()));
  EXPECT_NE(unseeded["seed"].count(), completion(R"(,"seed":null)")["seed"].count());
}

TEST_F(Api, AStreamAddsUpToTheWholeReply) {
  // Hot enough for stray bytes.
  const std::string common = R"(,"n":2,"max_tokens":40,"temperature":3,"cache_prompt":false)";
  const std::string streams = R"(,"stream":true,"stream_options":{"include_usage":true})";
  const auto expect_same = [&](const char* route, auto body, const std::string& more,
                               const Words& lists) {
    const Json whole = server.post(route, body(common + more)).json();
    HttpAnswer stream = server.post(route, body(common + more + streams));
    EXPECT_EQ(stream.headers["Content-Type"], "text/event-stream");
    const Json::Array events = stream.events();
    EXPECT_EQ(text_of(events.back()["usage"]), text_of(whole["usage"]));
    EXPECT_EQ(text_of(events.back()["choices"]), "[]");
    EXPECT_EQ(text_of(events.back()["id"]), text_of(events.front()["id"]));
    for (const uint64_t index : {0, 1}) {
      const Json& choice = whole["choices"].items().at(index);
      EXPECT_EQ(streamed_text(events, index), text_in(choice));
      for (const std::string& list : lists) {
        EXPECT_EQ(streamed_list(events, index, list.c_str()), text_of(choice["logprobs"][list]));
      }
    }
  };
  expect_same(text_route, text_body, R"(,"echo":true,"logprobs":2)",
              words("tokens token_logprobs top_logprobs text_offset"));
  expect_same(chat_route, chat_body, R"(,"logprobs":true,"top_logprobs":2)", {"content"});
}

TEST_F(Api, AReplyEndsAtAStopAStopTokenOrTheContext) {
  const std::string letters = R"(,"temperature":0,"frequency_penalty":2,"top_k":1)";
  const std::string whole = text_in(server.choice(text_route, text_body(letters)));
  const std::string stop = whole.substr(5, 4);
  const std::string stopping = letters + R"(,"stop":)" + text_of(Json::Array(1, Json(stop)));
  const Json stopped = server.choice(text_route, text_body(stopping));
  EXPECT_EQ(text_in(stopped), whole.substr(0, whole.find(stop)));
  EXPECT_EQ(text_of(stopped["finish_reason"]), "stop");
  EXPECT_EQ(
      streamed_text(server.post(text_route, text_body(stopping + R"(,"stream":true)")).events()),
      text_in(stopped));

  const std::string eos = R"(,"logit_bias":{"1023":100})";
  const Json ended = server.choice(chat_route, chat_body(eos));
  EXPECT_EQ(text_in(ended), "");
  EXPECT_EQ(text_of(ended["finish_reason"]), "stop");
  EXPECT_EQ(completion(eos + R"(,"ignore_eos":true)")["usage"]["completion_tokens"].count(), 12U);

  const Json full = completion(R"(,"prompt":)" + text_of(Json::list(std::vector(2046, 5))));
  EXPECT_EQ(full["usage"]["completion_tokens"].count(), 3U);
  EXPECT_EQ(text_of(full["choices"].items().at(0)["finish_reason"]), "length");
}

TEST_F(Api, EchoScoresAPromptAsItWasGenerated) {
  const Json made = server.choice(
      text_route, text_body(R"(,"prompt":[9,8],"logprobs":1,"echo":true,"return_token_ids":true)"));
  const Json scored =
      server.choice(text_route, text_body(R"(,"logprobs":1,"echo":true,"max_tokens":0,"prompt":)" +
                                          text_of(made["token_ids"])));
  const Json::Array& logprobs = made["logprobs"]["token_logprobs"].items();
  ASSERT_EQ(logprobs.size(), 14U);
  EXPECT_TRUE(logprobs[0].is_null());
  EXPECT_LT(logprobs[1].number().value(), 0);
  EXPECT_EQ(text_of(scored["logprobs"]), text_of(made["logprobs"]));
  EXPECT_EQ(text_in(scored), text_in(made));
  EXPECT_EQ(text_in(server.choice(text_route, text_body(R"(,"echo":true,"max_tokens":0)"))),
            "Hello");
}

TEST_F(Api, MoreChoicesThanSeatsComeInOrder) {
  const Json reply = completion(R"(,"prompt":[[1,2,3],"Hello"],"n":6)");
  ASSERT_EQ(reply["choices"].items().size(), 12U);
  EXPECT_EQ(reply["choices"].items()[11]["index"].count(), 11U);
  EXPECT_EQ(text_in(reply["choices"].items()[11]), run_text("", 12));
  EXPECT_EQ(reply["usage"]["prompt_tokens"].count(), 7U);
  EXPECT_LE(reply["usage"]["prompt_tokens_details"]["cached_tokens"].count(), 7U);
}

TEST_F(Api, ACachedPromptIsCountedAndChangesNothing) {
  const std::string first = text_of(completion(R"(,"logprobs":3)")["choices"]);
  for (const bool caches : {true, false}) {
    const Json again = completion(fmt::format(R"(,"logprobs":3,"cache_prompt":{})", caches));
    EXPECT_EQ(again["usage"]["prompt_tokens_details"]["cached_tokens"].count(), caches ? 3U : 0U);
    EXPECT_EQ(text_of(again["choices"]), first);
  }
}

TEST_F(Api, AUsersControlTokensStayTextAndThereIsOneBos) {
  const auto tokens = [&](const std::string& text, const std::string& flags) {
    return plumb_json(Words{"tokenize", "small.gguf", "--prompt", text} + words(flags))
        .success()["ids"]
        .items()
        .size();
  };
  const Json reply =
      server
          .post(chat_route,
                chat_body(R"(,"messages":[{"role":"user","content":"<|end_of_text|>"}])"))
          .json();
  EXPECT_EQ(reply["usage"]["prompt_tokens"].count(),
            tokens("user:<|end_of_text|>", "--no-special") +
                tokens("<|end_of_text|>assistant:", "--no-bos"));
  EXPECT_EQ(text_of(completion(R"(,"prompt":"<|begin_of_text|>Hello")")["choices"]),
            text_of(completion("")["choices"]));
}

using Conforming = ServingTest;

void expect_conforming(const Ending& ending) {
  std::map<std::string, std::string> verdicts = verdicts_by_name(ending.success());
  for (const char* name : {"tokens/bos", "logits/early", "text/greedy", "context/truncation"}) {
    EXPECT_EQ(verdicts[name], "pass") << name;
  }
}

TEST_F(Conforming, ARunningServerPasses) {
  Program server(words("serve small.gguf --port 0 --threads 1 --quiet --ctx 512"), launch);
  std::string url;
  server.wait_until([&](const Ending& so_far) {
    if (so_far.out.ends_with('\n')) url = words(so_far.out.substr(0, so_far.out.size() - 1)).back();
    return !url.empty();
  });
  expect_conforming(plumb_json(words("conform small.gguf --threads 1 --engine openai=" + url)));
}

TEST_F(Conforming, ALaunchedServerPasses) {
  expect_conforming(plumb_json(
      words("conform small.gguf --threads 1 --exclude load/past-* --engine openai --launch") +
      Words{PLUMB_PROGRAM " serve {model} --port {port} --threads 1 --ctx 512"}));
}

}  // namespace
}  // namespace plumb

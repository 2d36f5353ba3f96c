// The routes beside chat and completions, and web pages.
#include "base/json_text.h"
#include "base/strings.h"
#include "conformance/scenarios/serving/serving_fixture.h"

namespace plumb {
namespace {

class OtherRoutes : public ServingTest {
 protected:
  // The whole answer, with its head.
  static std::string answer_to(const ServerProcess& server, std::string request,
                               const std::string& headers) {
    request.insert(request.find('\n') + 1, headers);
    RawClient client(server.port, request);
    client.last_answer();
    return client.read_until("");
  }
  static std::string preflight(const ServerProcess& server, const std::string& origin) {
    return answer_to(server, "OPTIONS /v1/chat/completions HTTP/1.1\r\nConnection: close\r\n\r\n",
                     "Origin: " + origin +
                         "\r\nAccess-Control-Request-Method: POST\r\n"
                         "Access-Control-Request-Headers: authorization,x-odd\r\n");
  }
  static std::string allowed_in(const std::string& answer) {
    constexpr std::string_view name = "\r\nAccess-Control-Allow-Origin: ";
    if (!contains(answer, name)) return "";
    const size_t start = answer.find(name) + name.size();
    return answer.substr(start, answer.find('\r', start) - start);
  }
  static std::string status_in(const std::string& answer) { return answer.substr(9, 3); }

  static double metric(const std::string& metrics, const std::string& series) {
    return std::stod(metrics.substr(metrics.find("} ", metrics.find("\nplumb_" + series)) + 2));
  }
};

TEST_F(OtherRoutes, TokenizeSpeaksBothDialectsAndDetokenizeUndoesIt) {
  const ServerProcess server(launch, "--ctx 32");
  const std::string text = "h\xC3\xA9<|end_of_text|>";
  const auto expected = [&](const std::string& flags) {
    return text_of(
        plumb_json(words("tokenize small.gguf --prompt " + text + flags)).success()["ids"]);
  };
  const auto tokens = [&](const char* field, const char* more = "") {
    return server.post("/tokenize", fmt::format(R"({{"{}":"{}"{}}})", field, text, more))
        .json()["tokens"];
  };
  EXPECT_EQ(text_of(tokens("content")), expected(" --no-bos"));
  EXPECT_EQ(text_of(tokens("content", R"(,"add_special":true,"parse_special":false)")),
            expected(" --no-special"));
  EXPECT_EQ(text_of(tokens("prompt", R"(,"model":"any")")), expected(""));
  EXPECT_EQ(text_of(tokens("prompt", R"(,"add_special_tokens":false)")), expected(" --no-bos"));
  const Json pieces = tokens("content", R"(,"with_pieces":true)");
  EXPECT_EQ(text_of(pieces.items().at(0)["piece"]), "h");
  EXPECT_EQ(text_of(pieces.items().at(1)["piece"]), "[195]");
  const Json back =
      server.post("/detokenize", R"({"tokens":)" + expected(" --no-bos") + "}").json();
  EXPECT_EQ(text_of(back["content"]), text);
  EXPECT_EQ(text_of(back["prompt"]), text);

  for (const char* wrong : {R"({"tokens":[1024]})", R"({"tokens":[-1]})", "{}"})
    EXPECT_EQ(text_of(server.post("/detokenize", wrong).error(400, "bad-request")["param"]),
              "tokens");
  server.post("/tokenize", R"({"content":1})").error(400, "bad-request");
  server.post("/tokenize", R"({"content":")" + std::string((2 << 20) + 1, 'a') + R"("})")
      .error(400, "bad-request");
  server.get("/tokenize").error(405, "bad-request");
}

TEST_F(OtherRoutes, AConversationIsRenderedAndCountedAsChatDoesAtAnyLength) {
  const ServerProcess server(launch, "--ctx 64 --system Obey");
  const std::string prompt = text_of(server.post("/apply-template", chat_body()).json()["prompt"]);
  EXPECT_TRUE(prompt.ends_with("system:Obey<|end_of_text|>user:Hello<|end_of_text|>assistant:"))
      << prompt;
  const Json counted = server.post("/tokenize", chat_body(R"(,"return_token_strs":true)")).json();
  EXPECT_EQ(counted["count"].count(),
            server.post(chat_route, chat_body()).json()["usage"]["prompt_tokens"].count());
  EXPECT_EQ(counted["token_strs"].items().size(), counted["tokens"].items().size());
  const std::string too_long =
      R"({"messages":[{"role":"user","content":")" + std::string(500, '#') + R"("}]})";
  const Json long_count = server.post("/tokenize", too_long).json();
  EXPECT_GT(long_count["count"].count(), long_count["max_model_len"].count());
  server.post("/apply-template", "{}").error(400, "bad-request");
}

TEST_F(OtherRoutes, MetricsAddUpWhatRepliesSayAndNeedTheKey) {
  ServerProcess server(launch, "--api-key k --draft ngram --alias a\"b\\c");
  server.get("/metrics").error(401, "bad-api-key");
  server.key = "k";
  std::map<std::string, double> sums;
  for (int i = 0; i < 2; ++i) {
    const Json reply =
        server.post(text_route, text_body(R"(,"prompt":[5,5,5,5,5,5],"logit_bias":{"5":100})"))
            .json();
    sums["prompt_tokens"] += reply["usage"]["prompt_tokens"].number().value();
    sums["cached_tokens"] +=
        reply["usage"]["prompt_tokens_details"]["cached_tokens"].number().value();
    sums["generated_tokens"] += reply["usage"]["completion_tokens"].number().value();
    sums["draft_tokens"] += reply["timings"]["draft"]["drafted"].number().value();
    sums["draft_accepted_tokens"] += reply["timings"]["draft"]["accepted"].number().value();
    sums["eval_seconds"] += reply["timings"]["eval_ms"].number().value() / 1000;
  }
  server.get("/secret").error(404, "bad-request");
  const std::string metrics = server.get("/metrics").body;
  for (const auto& [name, sum] : sums) {
    EXPECT_GT(sum, 0) << name;
    EXPECT_DOUBLE_EQ(metric(metrics, name + "_total"), sum) << name;
  }
  for (const char* series :
       {R"(route="/v1/completions",status="200"} 2)", R"(route="/metrics",status="401"} 1)",
        R"(route="other",status="404"} 1)"}) {
    EXPECT_TRUE(contains(metrics, std::string(R"(plumb_requests_total{model="a\"b\\c",)") + series))
        << metrics;
  }
  EXPECT_EQ(metric(metrics, "model_available"), 1);
}

TEST_F(OtherRoutes, MetricsShowTheLoadButNotAReplyUnderWay) {
  const ServerProcess server(launch, std::string(long_context) + "--parallel 1");
  RawClient running(server.port, endless_post(true));
  running.read_until("data: ");
  const RawClient waiting(server.port, endless_post(true));
  server.await_load(1, 1);
  const std::string metrics = server.get("/metrics").body;
  EXPECT_EQ(metric(metrics, "requests_running"), 1);
  EXPECT_EQ(metric(metrics, "requests_waiting"), 1);
  EXPECT_EQ(metric(metrics, "generated_tokens_total"), 0);

  const std::string get = "GET /metrics HTTP/1.1\r\nConnection: close\r\n\r\n";
  for (const std::string host :
       {"localhost:1", "10.0.0.2", "[::1]:80", "plumb", "host.docker.internal"})
    EXPECT_EQ(status_in(answer_to(server, get, "Host: " + host + "\r\n")), "200") << host;
  for (const std::string host : {"example.com:8080", "127.0.0.1.example.com", "example.com."})
    EXPECT_EQ(status_in(answer_to(server, get, "Host: " + host + "\r\n")), "403") << host;
}

TEST_F(OtherRoutes, OnlyLoopbackAndNamedPagesMayReadAnswers) {
  const ServerProcess server(
      launch, "--cors-origin HTTPS://Chat.example.com:443/ --cors-origin app://notes");
  for (const std::string origin :
       {"https://chat.example.com", "app://notes", "http://localhost:3000", "http://[::1]:81"}) {
    SCOPED_TRACE(origin);
    const std::string permission = preflight(server, origin);
    EXPECT_EQ(status_in(permission), "200");
    EXPECT_EQ(allowed_in(permission), origin);
    EXPECT_TRUE(contains(permission, "Allow-Headers: Authorization, Content-Type, *\r\n"));
    for (const auto& [body, status] :
         {std::pair{text_body(), "200"}, {text_body(R"(,"stream":true)"), "200"}, {"{", "400"}}) {
      const std::string answer =
          answer_to(server, raw_post(text_route, body), "Origin: " + origin + "\r\n");
      EXPECT_EQ(status_in(answer), status);
      EXPECT_EQ(allowed_in(answer), origin);
      EXPECT_TRUE(contains(answer, "\r\nVary: Origin\r\n"));
    }
  }
  for (const std::string origin :
       {"null", "http://chat.example.com", "https://chat.example.com:444",
        "https://chat.example.com.example.org", "http://a b.localhost", "http://localhost/x"}) {
    SCOPED_TRACE(origin);
    for (const std::string& answer :
         {preflight(server, origin),
          answer_to(server, raw_post(text_route, text_body()), "Origin: " + origin + "\r\n")}) {
      EXPECT_EQ(status_in(answer), "403");
      EXPECT_EQ(allowed_in(answer), "");
    }
  }
}

TEST_F(OtherRoutes, AKeyDoesNotStandForAnOriginNorAnOriginForAKey) {
  const ServerProcess keyed(launch, "--api-key k");
  EXPECT_EQ(status_in(preflight(keyed, "http://localhost")), "200");
  EXPECT_EQ(status_in(preflight(keyed, "https://example.com")), "403");
  const std::string keyless =
      answer_to(keyed, raw_post(text_route, text_body()), "Origin: http://localhost\r\n");
  EXPECT_EQ(status_in(keyless), "401");
  EXPECT_EQ(allowed_in(keyless), "http://localhost");

  ServerProcess open(launch, "--cors-origin *");
  EXPECT_EQ(allowed_in(preflight(open, "https://example.com")), "*");
  open.program.send(SIGTERM);
  EXPECT_TRUE(contains(open.program.finish().err, "insecure-server"));
  for (const std::string wrong :
       {"null", "example.com", "https://example.com/chat", "https://*.com"})
    plumb_json(words("serve small.gguf --cors-origin " + wrong)).failure("bad-usage", 2);
}

TEST_F(OtherRoutes, AResponseSaysWhatChatSaysWholeOrStreamed) {
  const ServerProcess server(launch);
  const std::string expected = text_in(server.choice(chat_route, chat_body(R"(,"system":"Obey")")));
  const std::string start =
      R"({"input":"Hello","instructions":"Obey","max_output_tokens":12,"temperature":0.9,"seed":7)";
  const Json whole = server.post("/v1/responses", start + R"(,"store":true})").json();
  EXPECT_EQ(text_of(whole["output"].items().at(0)["content"].items().at(0)["text"]), expected);
  EXPECT_EQ(text_of(whole["incomplete_details"]["reason"]), "max_output_tokens");
  EXPECT_EQ(whole["store"].boolean(), false);
  EXPECT_GT(whole["usage"]["input_tokens_details"]["cached_tokens"].count(), 0U);

  const std::string stream = server.post("/v1/responses", start + R"(,"stream":true})").body;
  std::string deltas;
  Json last;
  for (const std::string_view line : lines_in(stream)) {
    if (!line.starts_with("data: ")) continue;
    last = must(parse_json(line.substr(6), "an event"));
    deltas += last["delta"].text().value_or("");
  }
  EXPECT_EQ(deltas, expected);
  EXPECT_EQ(text_of(last["type"]), "response.incomplete");
  server.get("/v1/responses/" + text_of(whole["id"])).error(404, "bad-request");
}

}  // namespace
}  // namespace plumb

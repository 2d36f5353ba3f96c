// Refusals, odd HTTP, clients that leave, and the server's own start and end.
#include <csignal>

#include "conformance/scenarios/serving/serving_fixture.h"

namespace plumb {
namespace {

using Http = ServingTest;

TEST_F(Http, RefusalsHaveOpenAisShape) {
  const ServerProcess server(launch, "--ctx 3");
  const Json field = server.post(text_route, text_body(R"(,"top_p":2)")).error(400, "bad-request");
  EXPECT_EQ(text_of(field["param"]), "top_p");
  EXPECT_EQ(text_of(field["type"]), "invalid_request_error");
  for (const char* body : {"", "{"}) server.post(chat_route, body).error(400, "bad-request");
  const Json overflow =
      server.post(text_route, text_body(R"(,"stream":true)")).error(400, "context-overflow");
  EXPECT_EQ(text_of(overflow["code"]), "context_length_exceeded");

  server.get("/").error(404, "bad-request");
  server.get("/v1/models/other").error(404, "bad-request");
  server.post("/v1/embeddings", "{}").error(404, "bad-request");
  server.post("/health", "{}").error(405, "bad-request");
  HttpAnswer wrong_method = server.get(chat_route);
  wrong_method.error(405, "bad-request");
  EXPECT_EQ(wrong_method.headers["Allow"], "POST");
}

TEST_F(Http, AKeyGuardsAllButHealth) {
  launch.variables["PLUMB_API_KEY"] = "sesame";
  ServerProcess server(launch);
  EXPECT_EQ(server.get("/health").status, 200);
  for (const char* key : {"", "sesam", "sesamesesame", "SESAME", "%73esame"}) {
    server.key = key;
    EXPECT_EQ(text_of(server.get("/v1/models").error(401, "bad-api-key")["code"]),
              "invalid_api_key");
    server.post(text_route, text_body()).error(401, "bad-api-key");
  }
  server.key = "sesame";
  EXPECT_EQ(server.post(text_route, text_body()).status, 200);

  ServerProcess flagged(launch, "--api-key other");
  flagged.key = "sesame";
  flagged.get("/v1/models").error(401, "bad-api-key");
  flagged.key = "other";
  EXPECT_EQ(flagged.get("/v1/models").status, 200);
}

TEST_F(Http, EachOfSeveralKeysWorks) {
  launch.variables["PLUMB_API_KEY"] = "a%62, c,d";
  for (const char* flags : {"", "--api-key a%62 --api-key c,d"}) {
    ServerProcess server(launch, flags);
    for (const char* key : {"a%62", "c", "d"}) {
      server.key = key;
      EXPECT_EQ(server.get("/v1/models").status, 200) << key;
    }
    server.key = "ab";
    server.get("/v1/models").error(401, "bad-api-key");
  }
}

TEST_F(Http, AnEmptyKeyIsRefused) {
  // Without a model, a server that took the key would fail otherwise, and not wait for clients.
  const Words serve = words("serve absent.gguf --port 0");
  for (const char* keys : {"", " ", ",", "a,", "a,,b"}) {
    SCOPED_TRACE(keys);
    launch.variables["PLUMB_API_KEY"] = keys;
    plumb_json(serve).failure("bad-usage", 2);
    launch.variables["PLUMB_API_KEY"] = "sesame";
    plumb_json(serve + Words{"--api-key", keys}).failure("bad-usage", 2);
  }
}

TEST_F(Http, APageFromElsewhereNeedsAKey) {
  const auto post_from = [](const ServerProcess& server, std::string_view origin) {
    std::string request = raw_post(text_route, text_body());
    request.insert(request.find('\n') + 1,
                   fmt::format("Origin: {}\r\nAuthorization: Bearer sesame\r\n", origin));
    return RawClient(server.port, request).last_answer();
  };
  const ServerProcess keyless(launch);
  for (const char* origin : {"https://example.com", "HTTP://example.com:8080", "null", "http://",
                             "http://localhost.example.com", "http://127.0.0.1.example.com"}) {
    SCOPED_TRACE(origin);
    const Json refusal = post_from(keyless, origin).error(403, "bad-request");
    EXPECT_EQ(text_of(refusal["finding"]["evidence"]["origin"]), origin);
  }
  for (const char* origin : {"http://localhost:3000", "https://127.0.0.1", "http://[::1]:80",
                             "http://tauri.localhost", "vscode-webview://a"}) {
    EXPECT_EQ(post_from(keyless, origin).status, 200) << origin;
  }
  EXPECT_EQ(post_from(ServerProcess(launch, "--api-key sesame"), "https://example.com").status,
            200);
}

TEST_F(Http, BodiesAreBoundedInEveryCoding) {
  using enum ApiClient::Coding;
  const ServerProcess server(launch);
  const std::string expected = run_text();
  std::string largest = text_body();
  largest.resize(16 << 20, ' ');
  for (const auto coding : {plain, chunked, gzip}) {
    SCOPED_TRACE(static_cast<int>(coding));
    EXPECT_EQ(text_in(server.post(text_route, largest, coding).json()["choices"].items().at(0)),
              expected);
    server.post(text_route, largest + " ", coding).error(413, "bad-request");
  }
}

TEST_F(Http, BrokenHttpIsRefusedAndTheServerGoesOn) {
  const ServerProcess server(launch);
  const std::string post = "POST /v1/completions HTTP/1.1\r\nConnection: close\r\n";
  std::string many_headers = "GET /health HTTP/1.1\r\n";
  for (int i = 0; i < 10000; ++i) many_headers += fmt::format("X-{}: y\r\n", i);
  const std::pair<std::string, int> cases[] = {
      {"hello\r\n\r\n", 400},
      {std::string("\x16\x03\x01\x00\xff\r\n\r\n", 9), 400},
      {many_headers + "\r\n", 400},
      {"GET /health HTTP/1.1\r\nX: " + std::string(100000, 'y'), 400},
      {"GET /" + std::string(20000, 'y') + " HTTP/1.1\r\n\r\n", 414},
      {"GET /%ff%00 HTTP/1.1\r\nConnection: close\r\n\r\n", 404},
      {post + "\r\n", 400},
      {post + "Content-Length: -1\r\n\r\n{}", 400},
      {post + "Content-Length: 99999999999\r\n\r\n{}", 413},
      {post + "Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400},
      {post + "Content-Encoding: gzip\r\nContent-Length: 4\r\n\r\nabcd", 400},
      {post + "Content-Encoding: zstd\r\nContent-Length: 4\r\n\r\nabcd", 415},
  };
  for (const auto& [bytes, status] : cases) {
    SCOPED_TRACE(bytes.substr(0, 100));
    EXPECT_NO_THROW(RawClient(server.port, bytes).last_answer().error(status, "bad-request"));
  }
  EXPECT_EQ(text_in(server.choice(text_route, text_body())), run_text());
}

TEST_F(Http, AConnectionTakesSeveralRequestsButNoneFromAnUnreadBody) {
  const ServerProcess server(launch);
  const std::string health = "GET /health HTTP/1.1\r\n\r\n";
  RawClient eager(server.port, health + raw_post(text_route, text_body()));
  eager.read_until(R"("running")");
  EXPECT_EQ(text_of(eager.last_answer().json()["object"]), "text_completion");

  RawClient refused(server.port, fmt::format("POST /none HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}",
                                             health.size(), health));
  EXPECT_EQ(refused.last_answer().status, 404);
}

TEST_F(Http, AFullQueueRefusesAndThoseWhoLeaveMakeRoom) {
  const ServerProcess server(launch, std::string(long_context) + "--parallel 1 --queue 1");
  for (const bool streams : {true, false}) {
    std::optional<RawClient> running(std::in_place, server.port, endless_post(streams));
    server.await_load(1);
    std::optional<RawClient> waiting(std::in_place, server.port, endless_post(streams));
    server.await_load(1, 1);
    HttpAnswer refusal = server.post(text_route, text_body());
    EXPECT_EQ(text_of(refusal.error(429, "server-busy")["type"]), "rate_limit_error");
    EXPECT_EQ(refusal.headers["Retry-After"], "1");
    waiting.reset();
    server.await_load(1);
    running.reset();
    server.await_load(0);
  }
  EXPECT_EQ(text_in(server.choice(text_route, text_body())), run_text());
}

TEST_F(Http, OneClientAtATimeIsNeverTooMany) {
  const ServerProcess server(launch, "--parallel 1 --queue 0");
  for (int i = 0; i < 200; ++i) {
    RawClient client(server.port,
                     raw_post(text_route, text_body(R"(,"max_tokens":1,"stream":true)")));
    ASSERT_NO_THROW(client.read_until("[DONE]")) << i;
  }
}

TEST_F(Http, AClientThatStallsHoldsNobodyUp) {
  const ServerProcess server(launch, std::string(long_context) + "--parallel 2");
  const RawClient half_a_head(server.port, "POST /v1/comp");
  const RawClient half_a_body(server.port, raw_post(text_route, text_body()).substr(0, 80));
  const RawClient deaf(server.port, endless_post(true));
  server.await_load(1);
  EXPECT_EQ(text_in(server.choice(text_route, text_body())), run_text());
}

TEST_F(Http, ASignalEndsRepliesWithAnError) {
  ServerProcess server(launch, std::string(long_context) + "--parallel 2");
  RawClient stream(server.port, endless_post(true));
  RawClient whole(server.port, endless_post(false));
  const RawClient idle(server.port, "");
  server.await_load(2);
  stream.read_until("data: ");
  server.program.send(SIGTERM);
  const std::string events = stream.last_answer().body;
  EXPECT_TRUE(contains(events, R"(data: {"error":{"message":"the server is shutting down")"));
  EXPECT_FALSE(contains(events, "[DONE]"));
  EXPECT_TRUE(events.ends_with("\r\n0\r\n\r\n"));
  whole.last_answer().error(503, "server-unavailable");
  EXPECT_EQ(server.program.finish().signal, SIGTERM);
}

TEST_F(Http, APortInUseIsRefusedUnderEitherName) {
  const ServerProcess server(launch);
  for (const char* command : {"serve", "api"}) {
    const Json refusal =
        plumb_json(words(fmt::format("{} small.gguf --port {}", command, server.port)))
            .failure("cannot-listen");
    EXPECT_EQ(text_of(refusal["evidence"]["address"]), fmt::format("127.0.0.1:{}", server.port));
  }
}

TEST_F(Http, AnOpenServerWithoutAKeyIsWarnedOf) {
  const std::optional<Words> launcher = own_network();
  if (!launcher) GTEST_SKIP() << "this system allows no network namespace";
  launch.launcher = *launcher;
  const auto warns = [&](const std::string& flags) {
    ServerProcess server(launch, flags);
    server.program.send(SIGTERM);
    return contains(server.program.finish().err, "insecure-server");
  };
  EXPECT_TRUE(warns("--host 0.0.0.0"));
  EXPECT_FALSE(warns("--host 0.0.0.0 --api-key sesame"));
  EXPECT_FALSE(warns(""));
}

}  // namespace
}  // namespace plumb

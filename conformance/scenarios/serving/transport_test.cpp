// How requests are framed, and clients that are slow, idle or gone.
#include <list>

#include "conformance/scenarios/serving/serving_fixture.h"
#include "platform/process.h"

namespace plumb {
namespace {

class Transport : public ServingTest {
 protected:
  Transport() {
    folder.write("endless.jinja",
                 "{% if messages[0].content[:7] == 'endless' %}{% for a in range(99999) %}"
                 "{% for b in range(99999) %}{% endfor %}{% endfor %}{% endif %}"
                 "{{ messages[0].content }}");
  }

  // With `endless_template`, it is parsed until the template's limit, which grows with the size.
  static std::string endless_chat(size_t body_bytes) {
    std::string body = R"({"messages":[{"role":"user","content":"endless)";
    body.resize(body_bytes - 4, '.');
    return raw_post(chat_route, body + R"("}]})");
  }

  static std::string head_for(size_t body_bytes, const std::string& more = "") {
    return fmt::format("POST {} HTTP/1.1\r\n{}Content-Length: {}\r\n\r\n", text_route, more,
                       body_bytes);
  }

  const std::string one_at_a_time = "--parallel 1 --queue 0 ";
  const std::string endless_template = "--chat-template endless.jinja";
};

TEST_F(Transport, AmbiguousFramingEndsTheConnection) {
  const ServerProcess server(launch);
  const std::string body = text_body();
  const std::string hidden = "GET /v1/models HTTP/1.1\r\n\r\n";
  const std::string length = fmt::format("Content-Length: {}\r\n", body.size());
  const std::string chunked = "Transfer-Encoding: chunked\r\n";
  const std::string chunks = fmt::format("{:x}\r\n{}\r\n0\r\n\r\n", body.size(), body);
  const std::pair<std::string, std::string> cases[] = {
      {length + fmt::format("Content-Length: {}\r\n", body.size() + hidden.size()), body},
      {length + length, body},
      {fmt::format("Content-Length: {0}, {0}\r\n", body.size()), body},
      {fmt::format("Content-Length : {}\r\n", body.size()), body},
      {fmt::format("Content-Length: +{}\r\n", body.size()), body},
      {length + chunked, chunks},
      {chunked + length, chunks},
      {chunked + chunked, chunks},
      {"Transfer-Encoding: identity\r\n" + length, body},
      {"Transfer-Encoding: gzip, chunked\r\n", chunks}};
  for (const char* start : {"POST /v1/completions", "GET /health"}) {
    for (const auto& [headers, bytes] : cases) {
      SCOPED_TRACE(headers);
      RawClient client(server.port,
                       fmt::format("{} HTTP/1.1\r\n{}\r\n{}{}", start, headers, bytes, hidden));
      EXPECT_NO_THROW(client.last_answer().error(400, "bad-request"));
      EXPECT_FALSE(contains(client.read_until(""), "200 OK"));
    }
  }
}

TEST_F(Transport, IdleAndSlowClientsTakeNobodysPlace) {
  allow_many_open_files();
  const ServerProcess server(launch, one_at_a_time);
  const std::string starts[] = {"", "POST /v1/comp", head_for(100), head_for(100) + "{"};
  std::list<RawClient> idle;
  for (size_t i = 0; i < 2200; ++i) idle.emplace_back(server.port, starts[i % 4]);
  EXPECT_EQ(server.post(text_route, text_body()).status, 200);
}

TEST_F(Transport, RunningOutOfDescriptorsClosesTheIdlest) {
  launch.launcher = {"/bin/sh", "-c", R"(ulimit -n 64 && exec "$0" "$@")"};
  const ServerProcess server(launch, one_at_a_time);
  std::list<RawClient> idle;
  for (int i = 0; i < 200; ++i) idle.emplace_back(server.port, head_for(100));
  EXPECT_EQ(server.post(text_route, text_body()).status, 200);
}

TEST_F(Transport, ABodyIsAskedForOnlyFromAClientWithTheKey) {
  const ServerProcess server(launch, "--api-key k");
  const std::string body = text_body();
  const std::string expect = "Expect: 100-continue\r\nConnection: close\r\n";
  RawClient stranger(server.port, head_for(body.size(), expect));
  stranger.last_answer().error(401, "bad-api-key");
  EXPECT_FALSE(contains(stranger.read_until(""), "100 Continue"));

  RawClient known(server.port, head_for(body.size(), expect + "Authorization: Bearer k\r\n"));
  known.read_until("100 Continue\r\n\r\n");
  known.send(body);
  EXPECT_EQ(known.last_answer().status, 200);
}

TEST_F(Transport, StalledBodiesMakeRoomForOthers) {
  const ServerProcess server(launch, one_at_a_time);
  std::string large = text_body();
  large.resize(15 << 20, ' ');
  const std::string unfinished = head_for(large.size() + 1) + large;
  std::list<RawClient> stalled;
  for (int i = 0; i < 17; ++i) stalled.emplace_back(server.port, unfinished);
  EXPECT_EQ(server.post(text_route, large).status, 200);
  stalled.front().last_answer().error(503, "server-unavailable");
}

TEST_F(Transport, LargePromptsOfClientsThatLeftTakeNobodysPlace) {
  const ServerProcess server(launch, one_at_a_time);
  std::string text;
  while (text.size() < (15 << 20)) text += "some words ";
  const std::string large = text_body(R"(,"prompt":")" + text + '"');
  for (int i = 0; i < 10; ++i) const RawClient leaves(server.port, raw_post(text_route, large));
  EXPECT_EQ(server.post(text_route, text_body()).status, 200);
}

TEST_F(Transport, ALongPromptDoesNotWaitForAHugeOne) {
  const ServerProcess server(launch, endless_template);
  RawClient huge(server.port, endless_chat(3 << 20));
  for (const auto coding : {ApiClient::Coding::gzip, ApiClient::Coding::plain}) {
    for (const size_t padding : {0, 300 << 10, 1 << 20}) {
      EXPECT_EQ(server.post(text_route, text_body() + std::string(padding, ' '), coding).status,
                200);
    }
  }
  huge.leave();
  EXPECT_EQ(huge.last_answer().status, 499);  // It had not come to the template's limit yet.
}

TEST_F(Transport, HugeBodiesThatWaitLeaveRoomForALongPrompt) {
  const ServerProcess server(launch, endless_template);
  const std::string request = endless_chat(16 << 20);
  std::list<RawClient> huge;
  for (int i = 0; i < 17; ++i) huge.emplace_back(server.port, request);
  for (int i = 0; i < 5; ++i)
    EXPECT_EQ(server.post(text_route, text_body() + std::string(1 << 20, ' ')).status, 200);
}

TEST_F(Transport, AClientThatLeftCanAskAgainAtOnce) {
  const ServerProcess server(launch, one_at_a_time + long_context);
  for (int i = 0; i < 20; ++i) {
    RawClient client(server.port, endless_post(true));
    ASSERT_NO_THROW(client.read_until("data: ")) << i;
  }
}

TEST_F(Transport, AReplyThatIsNotReadTakesNobodysPlace) {
  // Every event names the model, so the reply is larger than the buffers of a connection.
  const ServerProcess server(launch, one_at_a_time + "--alias " + std::string(100'000, 'm'));
  RawClient deaf(
      server.port,
      raw_post(text_route, text_body(R"(,"stream":true,"max_tokens":300,"ignore_eos":true)")));
  deaf.read_until("data: ");
  server.await_load(0);
  const double deadline = monotonic_seconds() + 20;  // Before it is closed for not reading.
  while (server.post(text_route, text_body()).status != 200)
    ASSERT_LT(monotonic_seconds(), deadline);
  EXPECT_TRUE(deaf.last_answer().body.ends_with("[DONE]\n\n\r\n0\r\n\r\n"));
}

TEST_F(Transport, APathIsDecodedAndHeadGetsNoBody) {
  const ServerProcess server(launch, "--alias a/b+c");
  RawClient client(server.port,
                   "HEAD /health HTTP/1.1\r\n\r\n"
                   "GET /v1/models/a%2Fb+c?x=%zz HTTP/1.1\r\nConnection: close\r\n\r\n");
  EXPECT_EQ(text_of(client.last_answer().json()["id"]), "a/b+c");
  EXPECT_FALSE(contains(client.read_until(""), "running"));
}

}  // namespace
}  // namespace plumb

// Many clients of every kind at once. PLUMB_SOAK_REQUESTS sets how many requests each sends.
#include <fstream>
#include <future>

#include "base/random.h"
#include "conformance/scenarios/serving/serving_fixture.h"
#include "platform/process.h"

namespace plumb {
namespace {

class Soak : public ServingTest {
 protected:
  static constexpr uint64_t clients = 32;
  static constexpr uint64_t questions = 24;

  static const char* route_of(uint64_t question) {
    return question % 2 == 0 ? text_route : chat_route;
  }

  // Prompts share beginnings, so that caches are reused and cut back.
  static std::string body_of(uint64_t question, const std::string& more = "") {
    const std::string text = std::string(question, '-') + std::to_string(question % 5);
    const std::string common =
        fmt::format(R"(,"seed":{},"max_tokens":{}{})", question, 1 + question % 7, more);
    if (question % 2 == 0)
      return text_body(fmt::format(R"(,"logprobs":1,"prompt":"{}"{})", text, common));
    return chat_body(
        fmt::format(R"(,"messages":[{{"role":"user","content":"{}"}}]{})", text, common));
  }

  void send_one(const ApiClient& server, uint64_t bits) const {
    const uint64_t question = bits / 8 % questions;
    const char* route = route_of(question);
    const std::string body = body_of(question);
    const uint64_t kind = bits % 8;
    if (kind == 0) {
      server.post(route, body.substr(0, bits / 1024 % body.size())).error(400, "bad-request");
    } else if (kind == 1) {
      const std::string request = raw_post(route, body);
      const RawClient leaves(server.port, request.substr(0, bits / 1024 % (2 * request.size())));
    } else if (kind == 2) {
      RawClient(server.port,
                raw_post(route, body_of(question, R"(,"stream":true,"max_tokens":40)")))
          .read_until("data: ");
    } else if (kind < 5) {
      EXPECT_EQ(streamed_text(server.post(route, body_of(question, R"(,"stream":true)")).events()),
                text_in(alone[question]));
    } else {
      EXPECT_EQ(text_of(server.choice(route, body)), text_of(alone[question]));
    }
  }

  uint64_t resident_kib() const {
    std::ifstream status(fmt::format("/proc/{}/status", std::stoi(file_bytes(folder.path("pid")))));
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("VmRSS:")) return std::stoull(line.substr(6));
    }
    throw std::runtime_error("the server is gone");
  }

  Json::Array alone;
};

TEST_F(Soak, EveryAnswerIsAsAloneAndMemoryIsFlat) {
  const uint64_t requests =
      std::stoull(environment_variable("PLUMB_SOAK_REQUESTS").value_or("100"));
  launch.launcher = {"/bin/sh", "-c", R"(echo $$ > pid && exec "$0" "$@")"};
  const ServerProcess server(launch, "--ctx 128 --queue 1000");
  for (uint64_t i = 0; i < questions; ++i) {
    alone.push_back(server.choice(route_of(i), body_of(i, R"(,"cache_prompt":false)")));
  }
  std::vector<uint64_t> resident;
  for (uint64_t quarter = 0; quarter < 4; ++quarter) {
    std::vector<std::future<void>> all(clients);
    for (uint64_t client = 0; client < clients; ++client) {
      all[client] = std::async(std::launch::async, [&, seed = quarter * clients + client] {
        for (uint64_t i = 0; i < requests / 4; ++i) send_one(server, random_bits(seed, i));
      });
    }
    for (auto& client : all) client.get();
    server.await_load(0);
    resident.push_back(resident_kib());
  }
  RecordProperty("resident_kib", text_of(Json::list(resident)));
  EXPECT_LT(resident[3], resident[1] + 2048) << text_of(Json::list(resident));
}

}  // namespace
}  // namespace plumb

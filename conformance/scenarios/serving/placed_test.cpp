// The server on several nodes and on a GPU, and while a worker is gone.
#include <csignal>
#include <fstream>
#include <future>

#include "conformance/scenarios/gpu/gpu_fixture.h"
#include "conformance/scenarios/serving/serving_fixture.h"

namespace plumb {
namespace {

class Placed : public ServingTest {
 protected:
  static std::vector<std::string> answers(const ApiClient& server, std::launch manner) {
    std::vector<std::future<Json>> choices;
    choices.reserve(6);
    for (int i = 0; i < 6; ++i) {
      const std::string more = fmt::format(R"(,"logprobs":2,"max_tokens":6,"prompt":{})",
                                           text_of(Json::list(std::vector(1 + 9 * i, 40 + i))));
      choices.push_back(std::async(
          manner, [&server, more] { return server.choice(text_route, text_body(more)); }));
    }
    Words all;
    for (auto& choice : choices) all.push_back(text_of(choice.get()));
    return all;
  }

  // Sent during a longer reply, so that they share a batch with it however fast they are.
  static Words answers_in_a_batch(const ApiClient& server) {
    RawClient company(server.port, endless_post(true));
    company.read_until("data: ");
    return answers(server, std::launch::async);
  }

  static size_t nodes_of(const ApiClient& server) {
    return server.post(text_route, text_body()).json()["timings"]["nodes"].items().size();
  }

  const std::string roomy = std::string(long_context) + "--parallel 4 --batch 16 ";
};

TEST_F(Placed, ThreeNodesAnswerAsOne) {
  make_model("small.gguf", 3);
  const Words alone = answers(ServerProcess(launch), std::launch::deferred);
  for (const char* split : {"rows", "layers"}) {
    const ServerProcess server(launch, roomy + "--nodes 3 --split " + split);
    EXPECT_EQ(nodes_of(server), 3U);
    EXPECT_EQ(answers_in_a_batch(server), alone) << split;
  }
}

TEST_F(Placed, ADraftChangesNoAnswer) {
  make_model("draft.gguf", 1);
  const Words alone = answers(ServerProcess(launch), std::launch::deferred);
  const ServerProcess server(launch, roomy + "--draft draft.gguf --nodes 2 --split rows");
  EXPECT_EQ(answers_in_a_batch(server), alone);
  EXPECT_GT(server.post(text_route, text_body()).json()["timings"]["draft"]["drafted"].count(), 0U);
}

using PlacedOnGpu = WithGpu<Placed>;

TEST_F(PlacedOnGpu, CompanyChangesNoAnswer) {
  const ServerProcess server(launch, "--ctx 20000 --parallel 4 --batch 16 --devices vulkan:0");
  const Words together = answers_in_a_batch(server);
  server.await_load(0);
  EXPECT_EQ(together, answers(ServerProcess(launch, "--parallel 1"), std::launch::deferred));
}

TEST_F(Placed, AWorkerThatComesBackIsTakenOnAgain) {
  const std::string expected = run_text();
  const WorkerProcess first(launch);
  const std::string port = first.address.substr(first.address.rfind(':') + 1);
  const ServerProcess server(launch, roomy + "--split rows --workers " + first.address);
  const auto comes_back = [&] {
    server.await_health(503);
    const Json error = server.post(text_route, text_body()).error(503, "server-unavailable");
    EXPECT_TRUE(contains(text_of(error), first.address)) << text_of(error);
    auto worker = std::make_unique<Program>(
        words("worker --host 127.0.0.1 --threads 1 --quiet --port " + port), launch);
    server.await_health(200);
    EXPECT_EQ(text_in(server.choice(text_route, text_body())), expected);
    EXPECT_EQ(nodes_of(server), 2U);
    return worker;
  };
  first.program.send(SIGKILL);
  const auto second = comes_back();

  RawClient stream(server.port, endless_post(true));
  RawClient whole(server.port, endless_post(false));
  server.await_load(2);
  second->send(SIGKILL);
  EXPECT_TRUE(contains(stream.last_answer().body, R"("code":"server-unavailable")"));
  whole.last_answer().error(503, "server-unavailable");
  comes_back();
}

TEST_F(Placed, OtherWeightsAreNeverLoadedAfterALoss) {
  make_model("other.gguf", 2, 2);
  for (const std::string flags : {"", " --recover"}) {
    make_model("small.gguf", 2);
    ServerProcess server(launch, roomy + "--nodes 2 --split layers" + flags);
    server.await_health(200);
    std::ofstream(folder.path("small.gguf")) << file_bytes(folder.path("other.gguf"));
    ASSERT_EQ(::kill(server.program.children().at(0), SIGKILL), 0);
    const Ending ending = server.program.finish();
    EXPECT_EQ(ending.status, 1);
    EXPECT_TRUE(contains(ending.err, "error[file-changed]")) << ending.err;
  }
}

TEST_F(Placed, DamagedWeightsAreNotServed) {
  std::string bytes = file_bytes(folder.path("small.gguf"));
  folder.write("small.gguf", bytes.replace(bytes.size() / 2, 20'000, 20'000, '\0'));
  plumb_json("serve small.gguf --chat-template chatml --port 0").failure("zeroed-region");
}

TEST_F(Placed, ALostChildIsStartedAgain) {
  ServerProcess server(launch, roomy + "--nodes 2 --split layers");
  RawClient idle(server.port, "");
  RawClient whole(server.port, endless_post(false));
  server.await_load(1);
  ASSERT_EQ(::kill(server.program.children().at(0), SIGKILL), 0);
  whole.last_answer().error(503, "server-unavailable");
  server.await_health(200);
  EXPECT_EQ(text_in(server.choice(text_route, text_body())), run_text());
  EXPECT_EQ(nodes_of(server), 2U);
  idle.leave();  // The new child must not hold it open.

  const std::vector<pid_t> children = server.program.children();
  ASSERT_EQ(children.size(), 1U);
  server.program.send(SIGTERM);
  EXPECT_TRUE(contains(server.program.finish().err, "worker-lost"));
  await_end(children[0]);
}

}  // namespace
}  // namespace plumb

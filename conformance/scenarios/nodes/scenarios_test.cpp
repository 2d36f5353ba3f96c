// Failures of clusters that users reported, at their real sizes. The weights are holes.
#include <algorithm>
#include <filesystem>
#include <list>

#include "hub/tests/mock_hub.h"
#include "platform/file.h"

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

class FourMachines : public NodesTest {
 protected:
  // Returns the flags that name the workers. Each delay is that of the links to one of them.
  std::string start_workers(const std::string& flags, const std::vector<double>& delays) {
    std::string named = flags + " --threads 1 --workers";
    for (const double delay : delays) {
      const WorkerProcess& worker = workers.emplace_back(launch, flags);
      named += " " + relays.emplace_back(worker.address, nullptr, LinkQuality{delay}).address();
    }
    return named;
  }

  void expect_no_weights_moved() const {
    for (const Relay& relay : relays) EXPECT_EQ(relay.frames_of(Kind::assign), 0U);
  }

  std::list<WorkerProcess> workers;
  std::list<Relay> relays;
};

void expect_within_budgets(const Json& plan, uint64_t budget) {
  for (const Json& node : plan["nodes"].items()) {
    EXPECT_EQ(node["budget_bytes"].count(), budget);
    EXPECT_LE(node["memory_bytes"].count().value(), budget);
  }
}

TEST_F(FourMachines, OfOneGigabyteRefuseTinyLlamaInF32UpFront) {
  constexpr uint64_t budget = uint64_t{1} << 30;
  make_hollow_model("f32.gguf", *find_named_shape("tinyllama"), TypeId::f32);
  const std::string flags = start_workers("--memory-limit 1G", {0, 0, 0});
  const Json evidence =
      on_nodes("run f32.gguf --tokens 1,2,3", flags).failure("insufficient-memory")["evidence"];
  EXPECT_EQ(evidence["budget_bytes"].count(), budget);
  EXPECT_GT(evidence["needed_bytes"].count(), budget);
  EXPECT_EQ(evidence["nodes"].items().size(), 4U);
  uint64_t needed = 0;
  for (const Json& node : evidence["nodes"].items()) {
    EXPECT_EQ(node["budget_bytes"].count(), budget);
    needed += node["needed_bytes"].count().value();
  }
  EXPECT_GT(needed, std::filesystem::file_size(folder.path("f32.gguf")));
  EXPECT_EQ(evidence["would_fit"]["tensor_type"].text(), "f16");
  EXPECT_EQ(evidence["would_fit"]["nodes"].count(), 5U);
  EXPECT_TRUE(evidence["would_fit"]["context"].is_null());
  expect_no_weights_moved();

  for (const TypeId type : {TypeId::f16, TypeId::q4_0}) {
    make_hollow_model("smaller.gguf", *find_named_shape("tinyllama"), type);
    expect_within_budgets(on_nodes("plan smaller.gguf", flags).success(), budget);
  }
  Words addresses;
  for (const WorkerProcess& worker : workers) addresses.push_back(worker.address);
  expect_serving(addresses);
}

TEST_F(FourMachines, WithFifteenMillisecondsAnExchangeAvoidTheRowsSplit) {
  make_hollow_model("1b.gguf", *find_named_shape("llama-3.2-1b"), TypeId::q4_0);
  const std::string flags = start_workers("--memory-limit 4G", {0.015, 0.015, 0.015});
  const Json plan = on_nodes("plan 1b.gguf", flags).success();
  EXPECT_TRUE(plan["nodes"].items().size() == 1 || plan["split"].text() == "layers")
      << text_of(plan);
  const Json warning = finding_with(plan, "slow-link");
  EXPECT_EQ(warning["severity"].text(), "warning");
  const Json& evidence = warning["evidence"];
  EXPECT_EQ(evidence["split"].text(), "rows");
  EXPECT_EQ(evidence["cause"].text(), "latency");
  EXPECT_GT(evidence["exchange_ms"].number(), 10);
  EXPECT_GT(evidence["predicted_ms_per_token"].number(), 34 * 15);

  EXPECT_EQ(on_nodes(sampled_run, flags).success()["placement"]["nodes"].count(), 1U);
  expect_no_weights_moved();
}

TEST_F(FourMachines, WithSlowLinksAndLittleMemoryTakeTheLayersSplit) {
  make_hollow_model("1b.gguf", *find_named_shape("llama-3.2-1b"), TypeId::q4_0);
  const std::string flags = start_workers("--memory-limit 512M", {0.015, 0.015, 0.015});
  const Json plan = on_nodes("plan 1b.gguf", flags).success();
  EXPECT_EQ(plan["split"].text(), "layers");
  EXPECT_GT(plan["nodes"].items().size(), 1U);
  expect_within_budgets(plan, 512U << 20);
  EXPECT_EQ(finding_with(plan, "slow-link")["evidence"]["split"].text(), "rows");
}

TEST_F(FourMachines, NameTheOneWhoseLinkIsSlow) {
  const Json plan =
      on_nodes("plan small.gguf", start_workers("--memory-limit 1G", {0, 0, 0.05})).success();
  const Json link = finding_with(plan, "slow-link")["evidence"]["link"];
  EXPECT_EQ(text_of(link.items().at(1)), relays.back().address());
  EXPECT_EQ(plan["links"].items().size(), 6U);
}

using RemotePlan = NodesTest;

TEST_F(RemotePlan, FetchesOnlyTheHeader) {
  make_hollow_model("8b.gguf", *find_named_shape("llama-3.1-8b"), TypeId::q4_0);
  const SourcePtr file = must(open_file(folder.path("8b.gguf")));
  std::string header(64 << 10, '\0');
  must(file->read_at(0, std::as_writable_bytes(std::span(header))));
  MockHub hub;
  MockServer web;
  web.answer([&](const MockRequest& request) {
    return file_reply(request, header, {}, file->size() - header.size());
  });
  const auto weight_bytes = [&](const std::string& model) {
    const Json plan =
        on_nodes("plan " + model, "--nodes 2 --split layers --memory-limit 8G").success();
    EXPECT_EQ(plan["nodes"].items().size(), 2U);
    uint64_t bytes = 0;
    for (const Json& node : plan["nodes"].items()) bytes += node["weight_bytes"].count().value();
    return bytes;
  };
  EXPECT_GT(weight_bytes(web.url("/8b.gguf")), file->size() / 10 * 9);
  EXPECT_LE(web.sent_bytes(), 128U << 10);

  make_model("deep.gguf", 9);
  hub.files = {{"deep.gguf", file_bytes(folder.path("deep.gguf"))}};
  launch.variables["HF_ENDPOINT"] = hub.front.url();
  EXPECT_GT(weight_bytes("hf:acme/tiny/deep.gguf"), 3'000'000U);
  EXPECT_GT(hub.storage.sent_bytes(), 0U);
  EXPECT_LE(hub.storage.sent_bytes(), 128U << 10);
  EXPECT_TRUE(std::filesystem::is_empty(home.path()));
}

}  // namespace
}  // namespace plumb

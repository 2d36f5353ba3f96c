// Any number of nodes over ZeroMQ gives one node's bits.
#include <fmt/core.h>

#include "platform/file.h"

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {
namespace {

class ZeroMqNodes : public NodesTest,
                    public ::testing::WithParamInterface<std::tuple<int, const char*>> {};

TEST_P(ZeroMqNodes, GiveOneNodesResults) {
  const auto [nodes, split] = GetParam();
  expect_one_nodes_results(nodes, split, fmt::format("--nodes {}", nodes));
}

INSTANTIATE_TEST_SUITE_P(, ZeroMqNodes,
                         ::testing::Combine(::testing::Values(1, 2, 3, 4, 5, 8),
                                            ::testing::Values("rows", "layers")),
                         [](const auto& each) {
                           return fmt::format("{}_{}", std::get<0>(each.param),
                                              std::get<1>(each.param));
                         });

class EveryFixture : public NodesTest {
 protected:
  // The known hashes are those of one node.
  void expect_known_hashes(const std::string& split, const std::string& precision) const {
    const WorkerProcess first(launch);
    const WorkerProcess last(launch);
    const Relay relay(last.address);
    const std::string suffix = "/" + precision + "/same-bits/other-machines";
    const Json report =
        on_nodes("conform --filter " + suffix, split_over(split, {first.address, relay.address()}))
            .success();
    auto verdicts = verdicts_by_name(report);
    const Words models = list_directory(PLUMB_FIXTURES "/models");
    for (const std::string& model : models) {
      EXPECT_EQ(verdicts[model.substr(0, model.find(".gguf")) + suffix], "pass") << model;
    }
    EXPECT_EQ(text_of(report["placement"]["split"]), split);
    EXPECT_GE(relay.frames_of(Kind::run), models.size());
  }
};

TEST_F(EveryFixture, ByRowsOnThreeNodes) { expect_known_hashes("rows", "fast"); }
TEST_F(EveryFixture, ByRowsOnThreeNodesInExactPrecision) { expect_known_hashes("rows", "exact"); }
TEST_F(EveryFixture, ByLayersOnThreeNodes) { expect_known_hashes("layers", "fast"); }

// hwloc takes this machine in place of the real one, so every matrix is in three parts.
TEST_F(EveryFixture, OnThreeNumaNodes) {
  launch.variables["HWLOC_SYNTHETIC"] = "package:3 [numa] l3:1 core:2 pu:2";
  const Json report =
      plumb_json("conform --threads 5 --filter /fast/same-bits/other-machines").success();
  const auto verdicts = verdicts_by_name(report);
  EXPECT_GE(verdicts.size(), list_directory(PLUMB_FIXTURES "/models").size());
  for (const auto& [name, verdict] : verdicts) EXPECT_EQ(verdict, "pass") << name;
}

using Replicating = NodesTest;

TEST_F(Replicating, ChangesNoBitAndIsShown) {
  const std::string hash = hash_of(short_logits);
  const WorkerProcess worker(launch);
  for (const auto& [name, exchanges] : {std::pair("none", 12U), {"output", 10U}, {"mixer", 8U}}) {
    const std::string flags = split_over("rows", {worker.address}, name);
    const Json result = on_nodes(short_logits, flags).success();
    EXPECT_EQ(text_of(result["logits_hash"]), hash) << name;
    EXPECT_EQ(text_of(result["placement"]["replicate"]), name);
    const Json plan = on_nodes("plan small.gguf", flags).success();
    EXPECT_EQ(text_of(plan["replicate"]), name);
    EXPECT_EQ(plan["exchanges_per_token"].count(), exchanges);
  }
  on_nodes(short_logits, "--nodes 2 --replicate all").failure("bad-usage", 2);
}

using KQuants = NodesTest;

// Their activations are rounded in blocks of 256, which five nodes cannot share evenly.
TEST_F(KQuants, GiveOneNodesBitsOnFiveNodes) {
  plumb_json("synth --shape tiny --type q4_k_m --seed 1 --out small.gguf").success();
  for (const std::string split : {"rows", "layers"}) {
    EXPECT_EQ(hash_of(short_logits, "--nodes 5 --replicate none --split " + split),
              hash_of(short_logits))
        << split;
  }
}

}  // namespace
}  // namespace plumb

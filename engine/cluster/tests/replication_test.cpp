// The rows split with mixers, or their output matrices, on every shard.
#include <algorithm>
#include <atomic>
#include <utility>

#include "base/hash.h"
#include "cluster/messages.h"
#include "cluster/start.h"
#include "cluster/tests/profiles.h"
#include "conformance/test_support/expect.h"
#include "fuzz/thread_cluster.h"
#include "load/open_model.h"

namespace plumb {
namespace {

constexpr Replication all_replications[] = {Replication::none, Replication::output,
                                            Replication::mixer};

class ReplicatedFamily : public testing::TestWithParam<const char*> {
 protected:
  std::unique_ptr<Engine> start(PlacementRequest request) const {
    request.threads = 1;
    request.batch = 4;
    request.context = 16;
    return must(start_engine(model, request, {std::size(ids)}, [](const Finding&) {}));
  }

  // Of a batch without logits, one with the last token's, and one with all.
  static uint64_t hash_on(Engine& engine) {
    uint64_t hash = 0;
    const RowSink sink = [&](uint64_t /*position*/, std::span<const float> logits) {
      hash = hash_bytes(std::as_bytes(logits), hash);
      return Status();
    };
    must(engine.evaluate_last(std::span(ids).first(7), 0, sink));
    must(engine.evaluate_all(std::span(ids).subspan(7), 7, sink));
    return hash;
  }

  static constexpr TokenId ids[] = {3, 41, 7, 58, 19, 26, 5, 33, 12};
  Findings warnings;
  Model model =
      must(must(open_model(PLUMB_FIXTURES "/models/" + std::string(GetParam())))->model(warnings));
};

TEST_P(ReplicatedFamily, UnequalAndEmptySharesGiveOneShardsBits) {
  const uint64_t expected = hash_on(*start({}));
  for (const Replication replication : {Replication::output, Replication::mixer}) {
    for (const std::vector<double>& shares : {std::vector<double>{1, 1}, {0, 3, 1, 0, 2}}) {
      const auto engine = start({.shares = shares, .replication = replication});
      EXPECT_EQ(engine->placement().replication, replication);
      EXPECT_EQ(hash_on(*engine), expected) << replication_name(replication) << shares.size();
    }
  }
}

TEST_P(ReplicatedFamily, WorkersGiveTheSameBitsAndSaveTheExchangesThatWerePlanned) {
  const uint64_t expected = hash_on(*start({}));
  std::atomic<uint64_t> frames = 0;
  std::optional<uint64_t> first_for_logits;
  const ModelProfile profile(model);
  fuzz::ThreadCluster nodes(1);
  nodes.network.set_hook([&](fuzz::Passage& passage) {
    if (passage.from == "a" && Frame::kind_of(passage.frame) == Kind::data) ++frames;
  });
  for (const Replication replication : all_replications) {
    SCOPED_TRACE(replication_name(replication));
    const auto engine = start({.split = Split::rows,
                               .cluster = nodes.cluster,
                               .tensor_split = {1, 1},
                               .replication = replication});
    EXPECT_EQ(hash_on(*engine), expected);
    const auto frames_for = [&](uint64_t position, std::span<const uint64_t> wanted) {
      frames = 0;
      const Feed feed[] = {{0, position, std::span(ids).first(1), wanted}};
      must(
          engine->evaluate_together(feed, [](size_t, Logits& row) { return row.read().status(); }));
      return frames.load();
    };
    // A worker sends a frame for each all-gather, and always as many for the logits.
    EXPECT_EQ(frames_for(std::size(ids), {}), profile.prompt_gathers(replication).count);
    const uint64_t next[] = {std::size(ids) + 1};
    const uint64_t for_logits = frames_for(next[0], next) - profile.gathers(replication).count;
    EXPECT_EQ(for_logits, std::exchange(first_for_logits, for_logits).value_or(for_logits));
  }
}

INSTANTIATE_TEST_SUITE_P(, ReplicatedFamily,
                         testing::Values("gemma4-e-bf16", "gemma4-moe-q8_0.gguf", "gpt-oss-bf16",
                                         "deepseek2-v2-bf16", "lfm2moe-bf16", "granitehybrid-bf16",
                                         "nemotron_h_moe-bf16", "muse-glimmer-bf16",
                                         "qwen4exp-bf16", "deepseek4-bf16"));

Problem rows_problem(const Model& model, Link link) {
  Problem problem = problem_for(model, 2, link);
  problem.split = Split::rows;
  return problem;
}

TEST(PlannedReplication, HoldsWhatIsLoaded) {
  for (const char* name : {"llama-3.2-1b", "qwen3.5-2b"}) {
    const Model model = shaped(name);
    const Problem problem = rows_problem(model, cable);
    const MemoryNeed whole = assess(problem, {0}, Split::rows, {1}).nodes[0].need;
    uint64_t less = 0;
    for (const Replication replication : all_replications) {
      const PlannedNode node = assess(problem, {0, 1}, Split::rows, {3, 1}, replication).nodes[1];
      uint64_t loaded = 0;
      for (const HeldRows& held : held_rows(model, node.share)) loaded += held.bytes();
      EXPECT_EQ(node.need.weight_bytes, loaded);
      EXPECT_GT(loaded, std::exchange(less, loaded));
      EXPECT_EQ(node.need.cache_bytes == whole.cache_bytes, replication == Replication::mixer);
    }
  }
}

TEST(PlannedReplication, GrowsWithTheLinksLatency) {
  const Model model = shaped("llama-3.2-1b");
  const std::tuple<Link, Replication, uint64_t> cases[] = {
      {fabric, Replication::none, 68},
      {{140e-6, 110e6}, Replication::none, 68},  // Only it sends the residual rounded.
      {{175e-6, 10e9}, Replication::output, 52},
      {{1e-3, 110e6}, Replication::mixer, 36}};
  for (const auto& [link, replication, exchanges] : cases) {
    const Plan plan = decide(rows_problem(model, link)).chosen;
    EXPECT_EQ(plan.replication, replication);
    EXPECT_EQ(plan.exchanges, exchanges);
  }
}

TEST(PlannedBytes, CountTheResidualRoundedOnlyIfNoShareCutsABlock) {
  const auto cost_of_a_cut = [](TypeId type) {
    const Model model = shaped("llama-3.2-1b", type);
    const Problem problem = rows_problem(model, cable);
    return assess(problem, {0, 1}, Split::rows, {33, 31}).transfer_seconds /
           assess(problem, {0, 1}, Split::rows, {1, 1}).transfer_seconds;
  };
  EXPECT_LT(cost_of_a_cut(TypeId::q4_0), 1.1);
  EXPECT_GT(cost_of_a_cut(TypeId::q4_k), 1.5);
}

TEST(PlannedReplication, GivesWayToALongPrompt) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = rows_problem(model, {500e-6, 10e9});
  EXPECT_EQ(decide(problem).chosen.replication, Replication::mixer);
  problem.job = {1000, 1};
  EXPECT_EQ(decide(problem).chosen.replication, Replication::none);
}

TEST(PlannedReplication, GivesWayToMemoryUnlessItIsForced) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = rows_problem(model, {1e-3, 110e6});
  for (const Replication replication : {Replication::output, Replication::none}) {
    const Plan fitting = assess(problem, {0, 1}, Split::rows, {1, 1}, replication);
    limit_all(problem, fitting.nodes[0].need.total() + mebibyte);
    const Plan chosen = decide(problem).chosen;
    EXPECT_TRUE(chosen.fits());
    EXPECT_EQ(chosen.replication, replication);
  }
  problem.replication = Replication::mixer;
  const Plan nearest = decide(problem).chosen;
  ASSERT_FALSE(nearest.fits());
  EXPECT_EQ(refusal_for(problem, nearest).evidence["would_fit"]["replicate"].text(), "auto");
}

TEST(PlannedReplication, LeavesASlowNodeLessOfTheRest) {
  const Model model = shaped("llama-3.1-8b");
  Problem problem = rows_problem(model, cable);
  problem.replication = Replication::mixer;
  set_speed(problem.cluster_profile.nodes[0], 20e9);
  const Plan plan = decide(problem).chosen;
  EXPECT_LT(plan.eval_seconds, 0.95 * assess(problem, {0, 1}, Split::rows, {2, 1}).eval_seconds);
}

TEST(PlannedReplication, IsRememberedButYieldsToTheFlag) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = rows_problem(model, cable);
  const auto last = from_wire<PlanOutline>(
      to_wire(PlanOutline{Split::rows, {0, 1}, {0.5, 0.5}, Replication::mixer}));
  EXPECT_EQ(decide(problem, last).chosen.replication, Replication::mixer);
  problem.replication = Replication::none;
  EXPECT_EQ(decide(problem, last).chosen.replication, Replication::none);
  EXPECT_FALSE(decide(problem, last).kept);
}

TEST(PlannedPrompt, WaitsForTheLinkOnceForEachBatchHoweverShort) {
  const Model model = shaped("llama-3.2-1b");
  constexpr double delay = 15e-3;
  // A batch without logits has the embedding and 15 whole layers.
  const std::tuple<Split, uint64_t, double> cases[] = {{Split::rows, 8, 68},
                                                       {Split::rows, 64, 68},
                                                       {Split::rows, 65, 61 + 68},
                                                       {Split::layers, 8, 2}};
  for (const auto& [split, tokens, exchanges] : cases) {
    const auto seconds = [&, way = split, count = tokens](double latency) {
      Problem problem = problem_for(model, 2, {latency, 110e6});
      problem.job = {count, 1};
      return assess(problem, {0, 1}, way, {1, 1}).prompt_token_seconds * static_cast<double>(count);
    };
    EXPECT_NEAR(seconds(delay) - seconds(0), exchanges * delay, 1e-9) << tokens;
  }
}

TEST(PlannedPrompt, GoesRoundSlowlyLinkedStagesAFewBatchesAtATime) {
  const Model model = shaped("tiny");
  Problem problem = problem_for(model, 2, {40e-3, 110e6});
  problem.job = {512, 1};
  // Eight batches, two at a time, there and back.
  const double seconds = 512 * assess(problem, {0, 1}, Split::layers, {1, 1}).prompt_token_seconds;
  EXPECT_EQ(static_cast<int>(seconds / 80e-3), 4);
}

}  // namespace
}  // namespace plumb

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "cluster/tests/profiles.h"
#include "transport/mesh_group.h"

namespace plumb {
namespace {

using Ranks = std::vector<size_t>;

Finding only_remark(const Problem& problem, const Decision& decision, Code code) {
  const Findings remarks = plan_warnings(problem, decision);
  EXPECT_EQ(remarks.size(), 1U);
  EXPECT_EQ(code_name(remarks.at(0).code), code_name(code)) << to_text(remarks[0]);
  return remarks[0];
}

std::string blamed_link(const Finding& finding) {
  std::string ends;
  for (const Json& end : finding.evidence["link"].items()) ends += end.text().value_or("?");
  return ends;
}

PlanOutline remembered(const Plan& plan) {
  const Ranks members = plan.members();
  return {plan.split, {members.begin(), members.end()}, plan.proportions, plan.replication};
}

TEST(Planner, ALuckyProbeDoesNotMakeAStageSeemFaster) {
  const Model model = shaped("llama-3.1-8b");
  Problem problem = problem_for(model, 2, cable);
  const auto seconds = [&] { return assess(problem, {0, 1}, Split::layers, {1, 1}).eval_seconds; };
  const double equal = seconds();
  set_speed(problem.cluster_profile.nodes[1], 11.5e9);
  EXPECT_EQ(seconds(), equal);
  set_speed(problem.cluster_profile.nodes[1], 20e9);
  EXPECT_LT(seconds(), 0.8 * equal);
}

TEST(Planner, ARootThatServesManyGetsFewerLayers) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = problem_for(model, 2, cable);
  const auto on_root = [&] {
    return share_out(problem, {0, 1}, Split::layers).nodes[0].share.layers.size();
  };
  EXPECT_EQ(on_root(), 8U);
  problem.settings.sequences = 16;
  EXPECT_EQ(on_root(), 7U);
}

TEST(Planner, SharesFollowSpeed) {
  const Model model = shaped("llama-3.1-8b");
  Problem problem = problem_for(model, 3, fabric);
  set_speed(problem.cluster_profile.nodes[1], 20e9);
  set_speed(problem.cluster_profile.nodes[2], 50e9);
  const Plan rows = share_out(problem, {0, 1, 2}, Split::rows);
  problem.split = Split::layers;
  const Plan layers = share_out(problem, {0, 1, 2}, Split::layers);
  const uint64_t of_32[] = {4, 8, 20};
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(rows.nodes[i].share.heads_of(RowSplit::heads(32, 128)).size(), of_32[i]);
    EXPECT_EQ(rows.nodes[i].share.rows_of(RowSplit::wide_blocks(14336)).size(),
              14336 / 32 * of_32[i]);
    EXPECT_EQ(layers.nodes[i].share.layers.size(), of_32[i]);
  }
}

// As with an integrated GPU, which is the faster for prompts and the slower for generating.
TEST(Planner, TheSizeOfAJobChoosesBetweenUnlikeDevices) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = problem_for(model, 2, fabric);
  NodeFacts& second = problem.cluster_profile.nodes[1];
  second.speed = second.speed_alone = {2e9, 400e9};
  const auto choice_for = [&](JobSize job) {
    problem.job = job;
    const Plan plan = decide(problem).chosen;
    return std::pair(plan.split, plan.proportions);
  };
  EXPECT_NE(choice_for({500, 1}), choice_for({500, 500}));
  second.gpu = "integrated";
  second.gpu_bytes = 8192 * mebibyte;
  EXPECT_NE(choice_for({500, 1}), choice_for({500, 500}));
}

TEST(Planner, NoiseInTheSpeedsLeavesSharesEqual) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = problem_for(model, 2, fabric);
  set_speed(problem.cluster_profile.nodes[1], 11.5e9);
  EXPECT_EQ(share_out(problem, {0, 1}, Split::rows).proportions, (std::vector{0.5, 0.5}));
}

void expect_no_gap_or_overlap(const Plan& plan, const std::function<Range(const Share&)>& part,
                              uint64_t all) {
  uint64_t end = 0;
  for (const PlannedNode& node : plan.nodes) {
    EXPECT_EQ(part(node.share).begin, end);
    end = part(node.share).end;
  }
  EXPECT_EQ(end, all);
}

TEST(Planner, NodesMayOutnumberKvHeadsAndLayers) {
  for (const char* name : {"tiny", "gemma-3-1b", "qwen2.5-0.5b"}) {
    const Model model = shaped(name);
    const ModelConfig& config = model.config;
    for (const size_t nodes : {3, 5, 8, 30}) {
      SCOPED_TRACE(name + (" on " + std::to_string(nodes)));
      const Problem problem = problem_for(model, nodes, cable);
      const Plan rows = share_out(problem, all_ranks(nodes), Split::rows);
      for (const RowSplit& split :
           {config.first<AttentionConfig>()->query_split(), config.residual_split(),
            RowSplit::wide_blocks(config.first<DenseConfig>()->d_ffn), config.vocabulary_split()}) {
        expect_no_gap_or_overlap(
            rows, [&](const Share& share) { return share.rows_of(split); },
            split.count * split.head_rows);
      }
      const Plan layers = share_out(problem, all_ranks(nodes), Split::layers);
      expect_no_gap_or_overlap(layers, &Share::layers, config.layers.size());
      const auto works = [](const PlannedNode& node) { return !node.share.layers.empty(); };
      EXPECT_EQ(std::ranges::count_if(layers.nodes, works),
                std::min<int64_t>(nodes, config.layers.size()));
    }
  }
}

TEST(Planner, AFastLinkMakesTheRowsSplitWin) {
  const Model model = shaped("llama-3.1-8b");
  const Problem problem = problem_for(model, 4, cable);
  const Decision decision = decide(problem);
  EXPECT_EQ(decision.chosen.split, Split::rows);
  EXPECT_EQ(decision.chosen.nodes.size(), 4U);
  EXPECT_LT(decision.chosen.token_seconds(), decision.considered[0].token_seconds() / 2);
  EXPECT_TRUE(plan_warnings(problem, decision).empty());
}

TEST(Planner, OneBadLinkIsLeftOutAndBlamed) {
  const Model model = shaped("llama-3.1-8b");
  for (const auto& [cause, bad] :
       {std::pair("latency", Link{15e-3, 110e6}), std::pair("bandwidth", Link{100e-6, 400e3})}) {
    for (const auto& [a, b] : {std::pair<size_t, size_t>(0, 1), {0, 4}, {1, 2}, {2, 4}}) {
      Problem problem = problem_for(model, 5, fabric);
      set_link(problem.cluster_profile, a, b, bad);
      const Decision decision = decide(problem);
      const Ranks members = decision.chosen.members();
      EXPECT_EQ(decision.chosen.split, Split::rows);
      EXPECT_EQ(members.size(), 4U);
      EXPECT_EQ(std::ranges::count(members, a) + std::ranges::count(members, b), 1);
      const Finding remark = only_remark(problem, decision, Code::slow_link);
      EXPECT_EQ(blamed_link(remark),
                problem.cluster_profile.nodes[a].name + problem.cluster_profile.nodes[b].name);
      EXPECT_EQ(remark.evidence["cause"].text(), cause);
      EXPECT_EQ(remark.severity, Severity::warning);
    }
  }
}

// Its link to the root is the best of all, which makes it the first to be tried.
TEST(Planner, ANodeThatSuitsOnlyTheRootIsLeftOut) {
  const Model model = shaped("llama-3.1-8b");
  Problem problem = problem_for(model, 4, cable);
  set_link(problem.cluster_profile, 0, 1, fabric);
  for (const size_t other : {2, 3}) set_link(problem.cluster_profile, 1, other, {15e-3, 110e6});
  const Plan chosen = decide(problem).chosen;
  EXPECT_EQ(chosen.split, Split::rows);
  EXPECT_EQ(chosen.members(), (Ranks{0, 2, 3}));
}

// Four PCs that each make 11 tokens a second made 1.85 together, at 15 ms for an exchange.
TEST(Planner, FourPcsOnASlowSwitchAvoidTheRowsSplitAndSayWhy) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = problem_for(model, 4, {15e-3, 110e6});
  for (NodeFacts& node : problem.cluster_profile.nodes) set_speed(node, 7.7e9);
  const Decision decision = decide(problem);
  EXPECT_EQ(decision.chosen.members(), Ranks{0});
  EXPECT_NEAR(1 / decision.chosen.token_seconds(), 11, 0.5);
  const Finding remark = only_remark(problem, decision, Code::slow_link);
  EXPECT_EQ(remark.evidence["split"].text(), "rows");
  EXPECT_EQ(remark.evidence["cause"].text(), "latency");
  EXPECT_NEAR(remark.evidence["exchange_ms"].number().value_or(0), 15, 1e-9);
  EXPECT_EQ(remark.evidence["exchanges_per_token"].count(), 36U);
  EXPECT_NEAR(remark.evidence["predicted_ms_per_token"].number().value_or(0), 36 * 15 + 35, 15);

  problem.split = Split::rows;
  const Decision forced = decide(problem);
  EXPECT_EQ(forced.chosen.nodes.size(), 4U);
  EXPECT_EQ(only_remark(problem, forced, Code::slow_link).evidence["faster_nodes"].count(), 1U);

  problem.split.reset();
  limit_all(problem, need_alone(problem) * 3 / 4);
  const Plan cramped = decide(problem).chosen;
  EXPECT_TRUE(cramped.fits());
  EXPECT_EQ(cramped.split, Split::layers);
}

TEST(Planner, TheFasterOfTwoUnequalMachinesMayBeBestAlone) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = problem_for(model, 2, {500e-6, 110e6});
  set_speed(problem.cluster_profile.nodes[0], 28e9);  // 40 and 20 tokens a second.
  set_speed(problem.cluster_profile.nodes[1], 14e9);
  EXPECT_EQ(decide(problem).chosen.members(), Ranks{0});

  problem.split = Split::layers;
  const Finding remark = only_remark(problem, decide(problem), Code::slow_node);
  EXPECT_EQ(remark.evidence["slowest_node"].text(), "n1");
  EXPECT_EQ(remark.evidence["faster_nodes"].count(), 1U);
}

// Stages take turns on a token, so each layer that a slower one takes is time lost.
TEST(Planner, AFastWorkerBehindASlowLinkGetsAllTheLayers) {
  const Model model = shaped("llama-3.1-8b");
  Problem problem = problem_for(model, 2, {15e-3, 110e6});
  set_speed(problem.cluster_profile.nodes[1], 30e9);
  const Plan chosen = decide(problem).chosen;
  EXPECT_LE(chosen.job_seconds, assess(problem, {0, 1}, Split::layers, {0, 1}).job_seconds);
}

TEST(Planner, AForcedSplitUsesEveryNode) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = problem_for(model, 5, {15e-3, 1e6});
  problem.use_every_node = true;
  EXPECT_EQ(decide(problem).chosen.members(), all_ranks(5));
  problem.use_every_node = false;
  set_speed(problem.cluster_profile.nodes[3], 30e9);
  for (const Split split : {Split::rows, Split::layers}) {
    problem.split = split;
    const Plan plan = decide(problem).chosen;
    EXPECT_EQ(plan.split, split);
    EXPECT_EQ(plan.members(), all_ranks(5));
    for (const PlannedNode& node : plan.nodes) EXPECT_GT(node.need.weight_bytes, mebibyte);
  }
}

TEST(Planner, TheLastPlanIsKeptUnlessClearlyWorseOrTooLarge) {
  const Model model = shaped("llama-3.1-8b");
  const Problem before = problem_for(model, 2, fabric);
  const Plan first = decide(before).chosen;
  const PlanOutline last = remembered(first);

  Problem now = before;
  set_speed(now.cluster_profile.nodes[1], 13e9);
  EXPECT_NE(decide(now).chosen.proportions, last.proportions);
  EXPECT_TRUE(decide(now, last).kept);
  EXPECT_EQ(decide(now, last).chosen.proportions, last.proportions);
  set_speed(now.cluster_profile.nodes[1], 20e9);
  EXPECT_FALSE(decide(now, last).kept);

  now = before;
  now.cluster_profile.nodes[1].memory_limit = first.nodes[1].need.total() - 1;
  EXPECT_FALSE(decide(now, last).kept);
  EXPECT_TRUE(decide(now, last).chosen.fits());

  now = before;
  now.split = Split::layers;
  EXPECT_FALSE(decide(now, last).kept);
}

TEST(Planner, ADamagedLastPlanIsIgnored) {
  const Model model = shaped("llama-3.1-8b");
  const Problem problem = problem_for(model, 2, fabric);
  const PlanOutline damaged[] = {{Split::rows, {}, {}},
                                 {Split::rows, {0, 2}, {0.5, 0.5}},
                                 {Split::rows, {1}, {1}},
                                 {Split::rows, {0, 0}, {0.5, 0.5}},
                                 {Split::rows, {0, 1}, {1}},
                                 {Split::rows, {0, 1}, {0, 0}},
                                 {Split::rows, {0, 1}, {NAN, 1}},
                                 {Split{2}, {0, 1}, {0.5, 0.5}},
                                 {Split::rows, {0, 1}, {0.5, 0.5}, Replication{3}}};
  for (const PlanOutline& last : damaged) EXPECT_FALSE(decide(problem, last).kept);
}

TEST(Planner, AKeptPlanDoesNotGetTheFasterOneCalledSlow) {
  const Model model = shaped("llama-3.1-8b");
  const Problem problem = problem_for(model, 6, cable);
  const PlanOutline last = remembered(share_out(problem, all_ranks(5), Split::rows));
  const Decision decision = decide(problem, last);
  ASSERT_TRUE(decision.kept);
  ASSERT_LT(decide(problem).chosen.token_seconds(), decision.chosen.token_seconds());
  for (const Finding& remark : plan_warnings(problem, decision)) ADD_FAILURE() << to_text(remark);
}

TEST(Planner, NodesOfOneHostGainOnlyWhatWasMeasured) {
  const Model model = shaped("llama-3.2-1b");
  Problem problem = problem_for(model, 2, fabric);
  for (NodeFacts& node : problem.cluster_profile.nodes) {
    node.host = "one";
    node.speed = {5e9, 40e9};  // Half of what each does alone.
  }
  EXPECT_EQ(decide(problem).chosen.members(), Ranks{0});
}

TEST(Planner, TheLargestClusterIsPlannedAndRefused) {
  const Model model = shaped("llama-3.1-8b");
  Problem problem = problem_for(model, 128, fabric);
  limit_all(problem, 100 * mebibyte);
  EXPECT_TRUE(decide(problem).chosen.fits());
  limit_all(problem, 60 * mebibyte);
  const Plan nearest = decide(problem).chosen;
  ASSERT_FALSE(nearest.fits());
  EXPECT_TRUE(refusal_for(problem, nearest).evidence["would_fit"]["nodes"].is_null());
}

}  // namespace
}  // namespace plumb

// How the planner divides a model between GPUs and the CPU of one machine.
#include "cluster/planner/offload.h"
#include "cluster/planner/selection.h"
#include "cluster/tests/profiles.h"
#include "conformance/test_support/expect.h"

namespace plumb {
namespace {

// Cards of these sizes, and last the CPU, which the user did not name.
Problem desktop(const Model& model, const std::vector<uint64_t>& card_mebibytes,
                uint64_t host_mebibytes = 65536) {
  Problem problem = problem_for(model, card_mebibytes.size() + 1, {60e-6, 10e9});
  problem.cluster_profile.of_devices = true;
  std::vector<NodeFacts>& nodes = problem.cluster_profile.nodes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    NodeFacts& node = nodes[i];
    node.host = "host";
    node.available_bytes = host_mebibytes * mebibyte;
    node.to_host = {60e-6, 10e9};
    node.reserve = i == card_mebibytes.size();
    set_speed(node, 40e9);
    node.host_speed = node.speed;
    if (node.reserve) continue;
    node.device = node.name;
    node.gpu = "card";
    node.gpu_bytes = card_mebibytes[i] * mebibyte;
    node.has_own_memory = true;
    set_speed(node, 400e9);
  }
  return problem;
}

DecidedProblem fastest_offload(const Problem& problem) {
  const std::vector<DecidedProblem> ways = ways_to_offload(for_offloading(problem));
  if (ways.empty()) throw std::runtime_error("no way fits");
  return std::ranges::min(
      ways, {}, [](const DecidedProblem& way) { return way.decision.chosen.job_seconds; });
}

std::vector<uint64_t> layer_counts(const Plan& plan) {
  std::vector<uint64_t> counts;
  counts.reserve(plan.nodes.size());
  for (const PlannedNode& node : plan.nodes) counts.push_back(node.share.layers.size());
  return counts;
}

// Of 24 layers, and nearly all of it experts.
Model large_mixture() {
  NamedShape named{"", "qwen3moe", {2048, 1024, 24, 32, 4, 128, 32000, 4096, 1e-6F}};
  named.keys.experts = {32, 2};
  return retyped(synthetic_model(named, 1), tensor_type(TypeId::q4_0));
}

TEST(Offload, AMixtureLeavesItsExpertsToTheCpuUnlessFewLayersAreMissing) {
  const Model model = large_mixture();
  const Problem small = desktop(model, {1024});
  EXPECT_FALSE(fits_on_gpus(small));
  const DecidedProblem chosen = fastest_offload(small);
  EXPECT_TRUE(chosen.decision.chosen.cpu_moe);
  EXPECT_EQ(chosen.decision.chosen.nodes.size(), 1U);
  EXPECT_EQ(offload_note(chosen).evidence["cpu_moe"].boolean(), true);

  const DecidedProblem nearly =
      fastest_offload(desktop(model, {need_alone(small) / mebibyte - 150}));
  EXPECT_FALSE(nearly.decision.chosen.cpu_moe);
  EXPECT_EQ(offload_note(nearly).evidence["cpu_layers"].count(), 2U);
}

TEST(Offload, ExpertsAndLayersGoTogetherIfTheRestIsStillTooLarge) {
  const Model model = large_mixture();
  Problem problem = desktop(model, {256});
  const Plan plan = fastest_offload(problem).decision.chosen;
  EXPECT_TRUE(plan.cpu_moe);
  EXPECT_EQ(plan.nodes.size(), 2U);
}

TEST(Offload, ADenseModelFillsEveryCard) {
  const Model model = shaped("llama-3.1-8b");
  const DecidedProblem chosen = fastest_offload(desktop(model, {2048, 1024}));
  const uint64_t on_gpus = chosen.problem.gpu_layers.value();
  EXPECT_EQ(chosen.decision.chosen.nodes.size(), 3U);
  EXPECT_GT(on_gpus, 14U);
  EXPECT_FALSE(with_gpu_layers(chosen.problem, on_gpus + 1).fits());
}

TEST(Offload, ACardWithoutRoomForTheOutputStillGetsLayers) {
  const Model model = shaped("llama-3.1-8b");
  const DecidedProblem chosen = fastest_offload(desktop(model, {400}));
  EXPECT_FALSE(chosen.problem.cluster_profile.nodes.front().is_gpu());
  EXPECT_GT(chosen.decision.chosen.nodes.at(1).share.layers.size(), 0U);
  EXPECT_TRUE(ways_to_offload(desktop(model, {64})).empty());
}

TEST(Offload, AnIntegratedGpuAndItsCpuEachHaveWhatTheOtherLeaves) {
  const Model model = shaped("llama-3.1-8b");
  const auto with_host = [&](uint64_t mebibytes, uint64_t gpu_layers) {
    Problem all = desktop(model, {8192}, mebibytes);
    all.cluster_profile.nodes[0].has_own_memory = false;
    return decide(must(as_requested(all, {.gpu_layers = gpu_layers}))).chosen;
  };
  for (const uint64_t gpu_layers : {2, 31}) {
    const Plan plan = with_host(5400, gpu_layers);
    EXPECT_TRUE(plan.fits());
    const uint64_t on_gpu = plan.nodes.at(0).need.total();
    const uint64_t on_cpu = plan.nodes.at(1).need.total();
    EXPECT_GT(std::max(on_gpu, on_cpu), 5400 * mebibyte / 2);
    EXPECT_FALSE(with_host((on_gpu + on_cpu) / mebibyte - 64, gpu_layers).fits());
  }
}

TEST(Offload, ExpertsCountAgainstTheHostOnceAndNotAgainstTheCards) {
  const Model model = large_mixture();
  const double experts =
      ModelProfile(model).weight_bytes(Share::whole(model.config), WeightPart::routed_experts);
  const auto decided = [&](uint64_t host_mebibytes) {
    Problem all = desktop(model, {512, 512}, host_mebibytes);
    all.settings.cpu_moe = true;
    all.split = Split::layers;
    Problem problem = must(as_requested(all, {.split = Split::layers}));
    Decision decision = decide(problem);
    return DecidedProblem{std::move(problem), std::move(decision)};
  };
  const auto enough = static_cast<uint64_t>(experts) / mebibyte;
  EXPECT_TRUE(decided(enough + 64).decision.chosen.fits());
  const auto [problem, decision] = decided(enough - 1);
  ASSERT_FALSE(decision.chosen.fits());
  EXPECT_EQ(refusal_for(problem, decision.chosen).evidence["device"].text(), "cpu");
}

TEST(GpuLayers, CountTheOutputAsTheFirst) {
  const Model model = shaped("llama-3.1-8b");
  const auto counts = [&](uint64_t layers, const std::vector<double>& shares = {}) {
    const PlacementRequest request{.tensor_split = shares, .gpu_layers = layers};
    return layer_counts(decide(must(as_requested(desktop(model, {16384, 16384}), request))).chosen);
  };
  using Counts = std::vector<uint64_t>;
  EXPECT_EQ(counts(1), (Counts{0, 32}));
  EXPECT_EQ(counts(21), (Counts{10, 10, 12}));
  EXPECT_EQ(counts(21, {3, 1}), (Counts{15, 5, 12}));
  EXPECT_EQ(counts(32, {1, 0}), (Counts{31, 1}));
  EXPECT_EQ(counts(33), Counts{32});
  const Problem none = must(as_requested(desktop(model, {16384}), {.gpu_layers = 0}));
  EXPECT_FALSE(none.cluster_profile.has_gpu());
}

TEST(GpuLayers, TooManyAreRefusedWithTheNumberThatFits) {
  const Model model = shaped("llama-3.1-8b");
  const auto asking = [&](uint64_t layers) {
    return must(as_requested(desktop(model, {2048}), {.gpu_layers = layers}));
  };
  const Problem problem = asking(30);
  const Finding refusal = refusal_for(problem, decide(problem).chosen);
  const uint64_t most = refusal.evidence["would_fit"]["gpu_layers"].count().value();
  EXPECT_TRUE(decide(asking(most)).chosen.fits());
  EXPECT_FALSE(decide(asking(most + 1)).chosen.fits());
}

}  // namespace
}  // namespace plumb

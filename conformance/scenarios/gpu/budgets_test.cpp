// What the planner makes of the memory of GPUs, and that the devices get by with what it plans.
#include <cmath>

#include "cluster/tests/profiles.h"
#include "compute/selftest/seeded.h"
#include "conformance/scenarios/gpu/gpu_fixture.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "runtime/tests/embedded_models.h"

namespace plumb {
namespace {

constexpr uint64_t gibibyte = 1 << 30;

// Two identical cards in one machine.
Problem two_cards(const Model& model, uint64_t bytes_of_each) {
  Problem problem = problem_for(model, 2, {200e-6, 10e9});
  problem.cluster_profile.of_devices = true;
  for (NodeFacts& node : problem.cluster_profile.nodes) {
    node.device = node.name;
    node.host = "host";
    node.gpu = "card";
    node.gpu_bytes = bytes_of_each;
    node.has_own_memory = true;
    set_speed(node, 400e9);
  }
  return problem;
}

TEST(GpuPlanner, KeepsAModelThatFitsOnOneDevice) {
  const Model model = shaped("llama-3.2-1b");
  const Plan plan = decide(two_cards(model, 8 * gibibyte)).chosen;
  EXPECT_TRUE(plan.fits());
  EXPECT_EQ(plan.nodes.size(), 1U);
}

TEST(GpuPlanner, SplitsAModelThatFitsNoSingleDevice) {
  const Model model = shaped("llama-3.1-8b");
  const Plan plan = decide(two_cards(model, 3 * gibibyte)).chosen;
  EXPECT_TRUE(plan.fits());
  EXPECT_EQ(plan.nodes.size(), 2U);
}

TEST(GpuPlanner, CountsTheMemoryOfAGpuOnceHoweverOftenItIsOpened) {
  const Model model = shaped("llama-3.1-8b");
  Problem problem = two_cards(model, 3 * gibibyte);
  problem.cluster_profile.nodes[1].device = problem.cluster_profile.nodes[0].device;
  EXPECT_FALSE(decide(problem).chosen.fits());
}

// Tensors of one size share their bytes, so that a large model is quickly made.
Model seeded_model(const NamedShape& named, TypeId id) {
  Model model = retyped(synthetic_model(named, 1), tensor_type(id));
  std::map<std::tuple<const TensorType*, uint64_t, uint64_t>, SourcePtr> sources;
  for (auto& [key, tensor] : model.tensors) {
    if (tensor.rows == 1 || key.part != Part::weight) continue;
    SourcePtr& source = sources[{tensor.type, tensor.rows, tensor.columns}];
    const double size = 1 / std::sqrt(static_cast<double>(tensor.columns));
    if (!source) source = seeded_tensor(*tensor.type, tensor.rows, tensor.columns, 1, size).source;
    tensor.source = source;
  }
  return model;
}

class GpuBudgets : public GpuTest {
 protected:
  // The arena of each device refuses to go a byte over its budget.
  static void expect_the_plan_is_enough(const Model& model, PlacementRequest request,
                                        uint64_t tokens) {
    request.batch = tokens;
    request.context = request.context.value_or(tokens);
    Findings warnings;
    const Planning planning = must(plan_job(model, request, {tokens}, warnings));
    for (const PlannedNode& node : planning.decision.chosen.nodes) {
      request.devices.memory.push_back(node.need.total());
    }
    const Result<std::vector<float>> logits = all_logits(model, request, tokens);
    EXPECT_TRUE(logits.ok()) << to_text(logits.finding());
    --request.devices.memory.back();
    must_fail(plan_placement(model, request, {tokens}, warnings), Code::insufficient_memory);
  }

  void expect_enough_on_one_and_two(const Model& model, uint64_t tokens) const {
    expect_the_plan_is_enough(model, on_gpus({1}), tokens);
    for (const Split split : {Split::rows, Split::layers}) {
      SCOPED_TRACE(split_name(split));
      expect_the_plan_is_enough(model, on_gpus({1, 2}, split), tokens);
    }
  }

  NamedShape named = *find_named_shape("tiny");
};

TEST_F(GpuBudgets, AreRefusedUpFrontOrMetByASplit) {
  plumb_json("synth --shape tiny --type f32 --seed 1 --out model.gguf").success();
  const std::string command =
      "logits model.gguf --tokens 1,2 --ctx 16 --batch 1 --out out.npy --devices vulkan:0";
  const Json evidence = plumb_json(words(command + " --device-memory 12582912 -ngl all"))
                            .failure("insufficient-memory")["evidence"];
  EXPECT_EQ(evidence["budget_bytes"].count(), 12 * mebibyte);
  EXPECT_GT(evidence["needed_bytes"].count(), regular_file_size(folder.path("model.gguf")));
  EXPECT_EQ(text_of(evidence["device"]), "vulkan:0");
  EXPECT_EQ(evidence["would_fit"]["nodes"].count(), 2U);
  EXPECT_EQ(files(), Words{"model.gguf"});

  // Whatever is measured, only both together have room.
  const Json split = plumb_json(words(command + ",vulkan:0 --device-memory 12582912")).success();
  EXPECT_EQ(split["placement"]["gpus"].items().size(), 2U);
}

TEST_F(GpuBudgets, AFullGpuBlocksNoOtherDeviceAndNoBudgetLiftsTheNodesLimit) {
  plumb_json("synth --shape tiny --type f32 --seed 1 --out model.gguf").success();
  const std::string plan = "plan model.gguf --batch 1 --devices ";
  const Json placed = plumb_json(words(plan + "vulkan:0,cpu --device-memory 1M")).success();
  EXPECT_EQ(text_of(placed["placement"]["devices"]), R"(["cpu"])");
  plumb_json(words(plan + "cpu,cpu --device-memory 1G,1G --memory-limit 1M"))
      .failure("insufficient-memory");
  plumb_json(words(plan + "auto --tensor-split 1,1")).failure("bad-usage", 2);
}

TEST_F(GpuBudgets, TheDeviceHoldsToItsBudget) {
  const auto device =
      must(must(vulkan::open_gpu(0, "vulkan:0"))->open_device({.budget_bytes = 4 * mebibyte}));
  const auto half = must(device->make_buffer(512, 1024));
  must_fail(device->make_buffer(512, 1024), Code::insufficient_memory);
}

TEST_F(GpuBudgets, ThePlanIsEnoughForEveryFixture) {
  for (const std::string& name : gpu_fixtures()) {
    SCOPED_TRACE(name);
    expect_the_plan_is_enough(embedded_model(name), on_gpus({1}), 20);
  }
}

// In the rest, one part of the need is far above the planner's fixed allowance.
TEST_F(GpuBudgets, ThePlanIsEnoughForWeights) {
  named.keys.vocabulary = 1 << 17;
  named.keys.layers = 12;
  named.tied = true;
  expect_enough_on_one_and_two(seeded_model(named, TypeId::q4_0), 1);
}

TEST_F(GpuBudgets, ThePlanIsEnoughForLayersOfUnlikeTypes) {
  named.keys.layers = 2;
  named.keys.d_ffn = 1 << 16;
  Model model = seeded_model(named, TypeId::tq1_0);
  for (const auto& [key, tensor] : seeded_model(named, TypeId::q8_0).tensors) {
    if (key.layer == 0) model.tensors.at(key) = tensor;
  }
  expect_the_plan_is_enough(model, on_gpus({1, 1}, Split::layers), 1);
}

// Eight of these matrices leave a tenth of a shared allocation unused.
TEST_F(GpuBudgets, ThePlanIsEnoughForManySmallExperts) {
  named.architecture = "qwen3moe";
  named.keys.d_model = 928;
  named.keys.d_ffn = 32;
  named.keys.heads = 2;
  named.keys.vocabulary = 64;
  named.keys.layers = 2;
  named.keys.experts = {124, 2};
  expect_the_plan_is_enough(seeded_model(named, TypeId::f32), on_gpus({1}), 1);
}

TEST_F(GpuBudgets, ExpertsOnTheCpuTakeNoneOfTheGpusMemory) {
  named.architecture = "qwen3moe";
  named.keys.layers = 2;
  named.keys.experts = {16, 2};
  const Model model = seeded_model(named, TypeId::f32);
  PlacementRequest request = on_gpus({1});
  request.cpu_moe = true;
  request.batch = request.context = 16;
  Findings warnings;
  const MemoryNeed need =
      must(plan_job(model, request, {}, warnings)).decision.chosen.nodes[0].need;
  EXPECT_GT(need.expert_bytes, 4 * need.total());
  expect_the_plan_is_enough(model, request, 16);

  request.memory_limit = need.total() + need.expert_bytes;
  must(plan_placement(model, request, {}, warnings));
  --*request.memory_limit;
  const bool has_own_memory = must(vulkan::list_gpus()).at(0).kind == vulkan::GpuKind::discrete;
  if (has_own_memory) *request.memory_limit -= need.total();
  must_fail(plan_placement(model, request, {}, warnings), Code::insufficient_memory);
}

TEST_F(GpuBudgets, ThePlanIsEnoughForCaches) {
  named.keys.layers = 24;
  const Model model = seeded_model(named, TypeId::q4_0);
  for (const CacheType type : {CacheType::f32, CacheType::f16, CacheType::q8_0}) {
    SCOPED_TRACE(cache_type_name(type));
    PlacementRequest request = on_gpus({1});
    request.cache_type = type;
    request.context = 16'001;
    expect_the_plan_is_enough(model, request, 1);
  }
}

TEST_F(GpuBudgets, ThePlanIsEnoughForALargeBatch) {
  named.architecture = "qwen3moe";
  named.keys.layers = 1;
  named.keys.d_model = 1024;
  named.keys.d_ffn = 32;
  named.keys.heads = 2;
  named.keys.vocabulary = 64;
  named.keys.experts = {4, 4};
  expect_the_plan_is_enough(seeded_model(named, TypeId::q4_0), on_gpus({1, 3}), 256);
}

}  // namespace
}  // namespace plumb

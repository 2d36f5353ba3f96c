// --cpu-moe, -ngl, and what the planner does with a GPU that is too small, as a user meets them.
#include <fmt/core.h>

#include "cluster/tests/profiles.h"
#include "conformance/scenarios/gpu/gpu_fixture.h"

namespace plumb {
namespace {

class GpuOffload : public GpuTest {
 protected:
  // It has four layers.
  void use_a_mixture() const {
    copy_fixture(PLUMB_FIXTURES "/models/qwen35moe-q8_0.gguf", "model.gguf");
  }

  Ending logits(const std::string& flags) const {
    return plumb_json(
        words("logits model.gguf --tokens 1,2 --ctx 16 --batch 1 --out out.npy " + flags));
  }

  Json with_the_cpus_bits(const std::string& flags) {
    if (hash_.empty()) hash_ = text_of(logits("").success()["logits_hash"]);
    Json result = logits(flags).success();
    EXPECT_EQ(text_of(result["logits_hash"]), hash_) << flags;
    return result;
  }

  static std::string devices_of(const Json& result) {
    return text_of(result["placement"]["devices"]);
  }

  static Json only_note(const Json& result) {
    EXPECT_EQ(result["findings"].items().size(), 1U) << text_of(result["findings"]);
    EXPECT_EQ(text_of(result["findings"].items().at(0)["severity"]), "note");
    return result["findings"].items().at(0);
  }

 private:
  std::string hash_;
};

TEST_F(GpuOffload, NglPutsTheOutputAndThenLayersOnTheGpus) {
  use_a_mixture();
  const std::tuple<const char*, Words, std::vector<double>> ways[] = {
      {"vulkan:0 -ngl 0", {"cpu"}, {}},
      {"vulkan:0 -ngl 1", {"vulkan:0", "cpu"}, {0, 1}},
      {"cpu,vulkan:0 --gpu-layers 4 -cmoe", {"vulkan:0", "cpu"}, {0.75, 0.25}},
      {"vulkan:0,vulkan:0 -ngl=4 --tensor-split 1,2",
       {"vulkan:0", "vulkan:0", "cpu"},
       {0.25, 0.5, 0.25}},
      {"vulkan:0,cpu --n-gpu-layers 5", {"vulkan:0"}, {}},
      {"vulkan:0,cpu -ngl -1", {"vulkan:0"}, {}}};
  for (const auto& [flags, devices, shares] : ways) {
    SCOPED_TRACE(flags);
    const Json result = with_the_cpus_bits(std::string("--devices ") + flags);
    const Json& placement = result["placement"];
    EXPECT_EQ(devices_of(result), text_of(Json::list(devices)));
    EXPECT_EQ(text_of(placement["shares"]), text_of(shares.empty() ? Json() : Json::list(shares)));
    EXPECT_EQ(placement["cpu_moe"].boolean(), contains(flags, "-cmoe"));
  }
  for (const char* flags : {"-ngl many", "-ngl -2", "--devices vulkan:0 -ngl 2 --split rows",
                            "--devices vulkan:0 -ngl 2 --tensor-split 1,1"}) {
    SCOPED_TRACE(flags);
    logits(flags).failure("bad-usage", 2);
  }
}

TEST_F(GpuOffload, FlagsThatChangeNothingAreNotes) {
  use_a_mixture();
  launch.variables["VK_ICD_FILENAMES"] = launch.variables["VK_DRIVER_FILES"] =
      folder.path("absent.json");
  for (const char* flags : {"-ngl 99 --tensor-split 3,1 --cpu-moe", "-ngl auto", "--cpu-moe"}) {
    const Json result = with_the_cpus_bits(flags);
    EXPECT_TRUE(contains(text_of(only_note(result)["message"]), "no GPU is in use")) << flags;
    EXPECT_EQ(result["placement"]["cpu_moe"].boolean(), false);
  }
  make_tiny_model();
  const Json dense = plumb_json("run tiny.gguf --tokens 1 --steps 1 --cpu-moe").success();
  EXPECT_TRUE(contains(text_of(only_note(dense)["message"]), "no routed experts"));
}

TEST_F(GpuOffload, AGpuThatIsTooSmallGetsWhatFitsUnlessAFlagForbidsIt) {
  plumb_json("synth --shape tiny --type f32 --seed 1 --out model.gguf").success();
  const std::string small = "--devices vulkan:0 --device-memory 12M";
  const Json result = with_the_cpus_bits(small);
  EXPECT_EQ(text_of(result["placement"]["split"]), "layers");
  EXPECT_EQ(result["placement"]["devices"].items().size(), 2U);
  EXPECT_GT(only_note(result)["evidence"]["cpu_layers"].count(), 0U);

  for (const std::string flag : {"--split rows", "--tensor-split 1", "-ngl all"}) {
    const Json refusal = logits(fmt::format("{} {}", small, flag)).failure("insufficient-memory");
    EXPECT_TRUE(contains(text_of(refusal["fix"]), "leave out " + words(flag)[0]));
  }
  logits(small + " --memory-limit 1M").failure("insufficient-memory");
  logits("--devices vulkan:0 --device-memory 1M").failure("insufficient-memory");
}

// Which of the ways is fastest is measured, so that is left open.
TEST_F(GpuOffload, PlanWeighsTheExpertsOnTheCpuAgainstLayers) {
  use_a_mixture();
  const std::string plan = "plan model.gguf --ctx 16 --batch 1 --devices vulkan:0 ";
  const Json asked = plumb_json(words(plan + "--cpu-moe")).success();
  const Json& gpu = asked["nodes"].items().at(0);
  EXPECT_EQ(asked["placement"]["cpu_moe"].boolean(), true);
  EXPECT_GT(gpu["expert_bytes"].count(), 0U);

  const std::string just_enough =
      fmt::format("--device-memory {}", gpu["memory_bytes"].count().value());
  const Json chosen = plumb_json(words(plan + just_enough)).success();
  EXPECT_EQ(only_note(chosen)["evidence"]["cpu_moe"].boolean(),
            chosen["placement"]["cpu_moe"].boolean());
  std::set<std::string> fitting;
  for (const Json& choice : chosen["choices"].items()) {
    if (choice["fits"].boolean() == true)
      fitting.insert(choice["cpu_moe"].boolean() == true ? "experts" : text_of(choice["split"]));
  }
  EXPECT_TRUE(fitting.contains("experts") && fitting.contains("layers"));
  const Json refusal =
      plumb_json(words(plan + just_enough + " -ngl all")).failure("insufficient-memory");
  EXPECT_EQ(refusal["evidence"]["would_fit"]["cpu_moe"].boolean(), true);
}

TEST_F(GpuOffload, SlotsThatNobodyAskedForGiveWayBeforeLayersDo) {
  const Model model = shaped("tiny");
  Findings warnings;
  PlacementRequest request{.batch = 1, .devices = on_gpus({1}).devices};
  request.devices.memory = {
      must(plan_placement(model, request, {}, warnings)).nodes[0].memory_bytes};
  request.sequences = 2;
  EXPECT_EQ(must(plan_placement(model, request, {}, warnings)).backends.size(), 2U);
  request.may_have_fewer_sequences = true;
  must_fail(plan_placement(model, request, {}, warnings), Code::insufficient_memory);
}

TEST_F(GpuOffload, TracesDraftsAndConformRunWithTheExpertsOnTheCpu) {
  copy_fixture(PLUMB_FIXTURES "/models/qwen3moe-q4_0.gguf", "model.gguf");
  const std::string offloaded = " --devices vulkan:0 --cpu-moe";
  const std::string trace = "trace model.gguf --tokens 1,2,3 --out ";
  plumb_json(words(trace + "cpu.trace")).success();
  const Json traced = plumb_json(words(trace + "gpu.trace" + offloaded)).success();
  EXPECT_EQ(traced["placement"]["cpu_moe"].boolean(), true);
  plumb_json("diff cpu.trace gpu.trace --tolerance 0").success();
  plumb_json(words(trace + "x.trace --devices vulkan:0 -ngl 2")).failure("bad-usage", 2);

  const std::string run = "run model.gguf --tokens 1,2,3 --steps 6 --ignore-eos";
  EXPECT_EQ(text_of(plumb_json(words(run + " --draft model.gguf" + offloaded)).success()["ids"]),
            text_of(plumb_json(words(run)).success()["ids"]));

  const Json report =
      plumb_json(words("conform --filter qwen3moe-q4_0/fast/same-bits/cpu" + offloaded)).success();
  EXPECT_TRUE(
      contains(text_of(report["cases"].items().at(0)["detail"]), "vulkan:0 with --cpu-moe"));
}

}  // namespace
}  // namespace plumb

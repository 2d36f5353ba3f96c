// Software that calls itself a discrete GPU gets the tilings and the plans meant for hardware.
#include <algorithm>
#include <set>

#include "conformance/scenarios/gpu_faults/faulty_gpu.h"

namespace plumb {
namespace {

class MockDiscreteGpu : public FaultyGpu {
 protected:
  void SetUp() override {
    FaultyGpu::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    if (gpus.size() != 1 || text_of(gpus[0]["kind"]) != "software") {
      SKIP_EVEN_IN_CI() << "this needs a software device, and no other";
    }
  }

  // What follows the 8 constants of the tensor type.
  std::set<std::string> tilings() const {
    std::set<std::string> found;
    for (const VulkanCall& call : calls()) {
      std::string_view rest = call.detail;
      if (call.name != "kernel" || std::ranges::count(rest, ',') <= 8) continue;
      for (int i = 0; i < 8; ++i) rest.remove_prefix(rest.find(',') + 1);
      found.emplace(rest);
    }
    return found;
  }
};

TEST_F(MockDiscreteGpu, PassesTheDeviceTestOfSeveralTypes) {
  for (const char* filter : {"product/q4_0", "product/q6_k", "product/f16", "experts/2-of-4",
                             "decoding/f16/288", "long-attention/q8_0/288"}) {
    SCOPED_TRACE(filter);
    const auto verdicts = verdicts_by_name(test_devices("discrete=1", filter).success());
    EXPECT_FALSE(verdicts.empty());
    for (const auto& [name, verdict] : verdicts) EXPECT_EQ(verdict, "pass") << name;
  }
}

TEST_F(MockDiscreteGpu, GivesTheValidationLayerNothingToSay) {
  launch.variables["VK_INSTANCE_LAYERS"] = "VK_LAYER_PLUMB_faults:VK_LAYER_KHRONOS_validation";
  launch.variables["VK_LOADER_DEBUG"] = "layer";
  if (!contains(with_fault("", "devices").err, "libVkLayer_khronos_validation")) {
    GTEST_SKIP() << "the validation layer is not installed";
  }
  launch.variables.erase("VK_LOADER_DEBUG");
  for (const Ending& ending : {test_devices("discrete=1", "product/q4_0"),
                               logits("discrete=1", " --devices vulkan:0", 20)}) {
    ending.success();  // It would write into the document.
    EXPECT_FALSE(contains(ending.err, "Validation")) << ending.err;
  }
}

TEST_F(MockDiscreteGpu, GivesTheBitsOfTheSoftwareTilings) {
  const std::string software_hash = hash_of(logits("", " --devices vulkan:0", 40));
  const std::set<std::string> for_software = tilings();
  EXPECT_EQ(hash_of(logits("discrete=1", " --devices vulkan:0", 40)), software_hash);
  EXPECT_NE(tilings(), for_software);
  EXPECT_EQ(hash_of(logits("discrete=1", by_rows, 40)), software_hash);
}

TEST_F(MockDiscreteGpu, GivesTheSameBitsInEveryTiling) {
  const std::string cpu_hash = hash_of(logits("", "", 30));  // Logits go 24 at a time, and then 6.
  std::set<std::set<std::string>> all;
  for (int candidate = 1; candidate < 5; ++candidate) {
    launch.variables["PLUMB_VULKAN_TILING"] = std::to_string(candidate);
    EXPECT_EQ(hash_of(logits("discrete=1", " --devices vulkan:0", 30)), cpu_hash) << candidate;
    all.insert(tilings());
  }
  EXPECT_EQ(all.size(), 4U);
}

// Where the model then goes depends on measurements, so that is left open.
TEST_F(MockDiscreteGpu, IsOfferedToThePlannerByAuto) {
  const Json document = generate("discrete=1", " --devices auto --batch 1 --json").success();
  EXPECT_EQ(document["ids"].items().size(), 4U);
  EXPECT_GT(count("vkQueueSubmit").all, 0U);
  for (const Json& finding : document["findings"].items()) {
    EXPECT_FALSE(text_of(finding["code"]).starts_with("device-")) << text_of(finding);
  }
  generate("", " --devices auto --json").success();
  EXPECT_EQ(count("vkCreateDevice").all, 0U);
}

TEST_F(MockDiscreteGpu, IsLeftOutByAutoWhenItIsFaulty) {
  const std::string cpu_hash = hash_of(logits("", " --batch 1"));
  const std::map<std::string, std::string> codes = {
      {"constants=13 miscompile=2", "device-wrong-result"},
      {"call=vkCmdCopyBuffer damage=zeroed kernel=1, constants=1 skip=1",
       "device-transfer-corrupt"},
      {"call=vkQueueSubmit result=-4", "device-lost"},
      {"call=vkCreateDevice result=-3", "device-unavailable"}};
  for (const auto& [fault, code] : codes) {
    SCOPED_TRACE(fault);
    const Ending ending = logits("discrete=1 " + fault, " --devices auto --batch 1");
    EXPECT_EQ(hash_of(ending), cpu_hash);
    const Json warning = finding_with(ending.json(), code);
    EXPECT_EQ(text_of(warning["severity"]), "warning");
    expect_names_the_gpu(warning);
  }
}

}  // namespace
}  // namespace plumb

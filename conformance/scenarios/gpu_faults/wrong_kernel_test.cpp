#include <algorithm>
#include <bit>

#include "conformance/scenarios/gpu_faults/faulty_gpu.h"

namespace plumb {
namespace {

// Constant 2 is the code that stands for zero, and 1 the kind of scale. Of the shaders for
// quantized products, the one for a few tokens has 13 constants and the tiled one 14.
constexpr const char* wrong_for_q4_0 = "kernel=4,2,8, constants=13 miscompile=2";
constexpr const char* wrong_for_q8_0 = "kernel=8,2,128, constants=13 miscompile=1";
constexpr const char* wrong_when_tiled = "constants=14 miscompile=2";

class WrongGpuKernel : public FaultyGpu {
 protected:
  void expect_wrong_product(const Json& finding, const char* type, uint64_t batch) const {
    expect_names_the_gpu(finding);
    EXPECT_EQ(text_of(finding["evidence"]["op"]), "product");
    EXPECT_EQ(text_of(finding["evidence"]["variant"]), type);
    EXPECT_EQ(finding["evidence"]["batch"].count(), batch);
  }

  bool sent_the_embeddings() const {
    // 128 panels, each of two runs of 36 words and then 8 biases.
    const std::string upload = "to:" + std::to_string(128 * (2 * 36 + 8) * 4);
    return std::ranges::count(calls(), upload, &VulkanCall::detail) != 0;
  }
};

TEST_F(WrongGpuKernel, IsFoundBeforeAnyWeightIsLoaded) {
  expect_wrong_product(logits(wrong_for_q4_0, one_gpu).failure("device-wrong-result"), "q4_0", 1);
  EXPECT_FALSE(sent_the_embeddings());
  logits("", one_gpu).success();
  EXPECT_TRUE(sent_the_embeddings());
}

TEST_F(WrongGpuKernel, ForLargeBatchesStopsOnlyTheJobsThatHaveThem) {
  expect_wrong_product(
      logits(wrong_when_tiled, " --devices vulkan:0", 20).failure("device-wrong-result"), "q4_0",
      70);
  EXPECT_FALSE(sent_the_embeddings());
  EXPECT_EQ(hash_of(logits(wrong_when_tiled, one_gpu)), hash_of(logits("", one_gpu)));
}

TEST_F(WrongGpuKernel, ForOneTypeFailsOnlyThatType) {
  const Ending ending = test_devices(wrong_for_q8_0, "/product/q8_0");
  EXPECT_EQ(ending.status, 1);
  EXPECT_EQ(verdicts_by_name(ending.json()).at("vulkan:0/product/q8_0"), "fail");
  expect_wrong_product(finding_with(ending.json(), "device-wrong-result"), "q8_0", 1);
  logits(wrong_for_q8_0, one_gpu).success();
}

// The self-test scales embeddings by 1.5.
TEST_F(WrongGpuKernel, InOneLastBitIsFoundAndNamed) {
  const std::string fault = "nudge=" + std::to_string(std::bit_cast<uint32_t>(1.5F));
  const Json finding = logits(fault, one_gpu).failure("device-wrong-result");
  expect_names_the_gpu(finding);
  EXPECT_EQ(text_of(finding["evidence"]["op"]), "look-up");
  EXPECT_LT(finding["evidence"]["error"].number().value(), 1e-6);
  EXPECT_EQ(
      verdicts_by_name(test_devices(fault, "/look-up/q4_0").json()).at("vulkan:0/look-up/q4_0"),
      "fail");
}

TEST_F(WrongGpuKernel, ThatDoesNothingIsFoundWhicheverItIs) {
  logits("", one_gpu).success();
  size_t tried = 0;
  for (const VulkanCall& call : calls()) {
    const auto constants = std::ranges::count(call.detail, ',');
    if (call.name != "kernel" || constants == 1) continue;  // Those copy and sum.
    const std::string fault =
        "skip=1 kernel=" + call.detail + " constants=" + std::to_string(constants);
    SCOPED_TRACE(fault);
    expect_names_the_gpu(logits(fault, one_gpu).failure("device-wrong-result"));
    ++tried;
  }
  EXPECT_GE(tried, 4U);
}

TEST_F(WrongGpuKernel, ThatSumsNothingVouchesForNoCopy) {
  expect_names_the_gpu(
      logits("skip=1 kernel=0, constants=1", one_gpu).failure("device-transfer-corrupt"));
}

}  // namespace
}  // namespace plumb

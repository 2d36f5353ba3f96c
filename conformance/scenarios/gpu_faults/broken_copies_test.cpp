// A model that is fine on one GPU prints "####" on two, because their copies are broken and
// nothing checks them.
#include <fmt/core.h>

#include "conformance/scenarios/gpu_faults/faulty_gpu.h"

namespace plumb {
namespace {

constexpr const char* corrupt = "device-transfer-corrupt";
constexpr const char* damages[] = {"dropped", "zeroed", "stale", "flipped"};

std::string damaged(std::string_view damage, std::string_view which = "") {
  return fmt::format("call=vkCmdCopyBuffer damage={} {}", damage, which);
}

class BrokenGpuCopies : public FaultyGpu {
 protected:
  Json expect_detour(const std::string& fault, const char* flags, const std::string& sound_hash,
                     int device = 1) {
    const Ending ending = logits(fault, flags);
    EXPECT_EQ(hash_of(ending), sound_hash);
    const Json document = ending.json();
    Json warning = finding_with(document, corrupt);
    EXPECT_EQ(text_of(warning["severity"]), "warning");
    EXPECT_EQ(text_of(warning["evidence"]["copy_path"]), "staged");
    expect_names_the_gpu(warning, device);
    int ordinal = 0;
    for (const Json& gpu : document["placement"]["gpus"].items()) {
      EXPECT_EQ(text_of(gpu["copy_path"]), ++ordinal == device ? "mapped" : "staged");
    }
    EXPECT_GE(ordinal, device);
    return warning;
  }

  // The damages take turns. Only a flipped bit is sure to change what arrives.
  // A second GPU loads its weights as the first does, so there only the passes' copies are broken.
  void break_each_copy_after_the_self_test(const char* flags, int device, int tokens) {
    logits("", flags, tokens + 1).success();
    const size_t with_one_more = count("vkCmdCopyBuffer", device).all;
    const std::string sound_hash = hash_of(logits("", flags, tokens));
    const CallCounts copies = count("vkCmdCopyBuffer", device);
    ASSERT_GT(copies.all, copies.in_self_test + 10);
    const size_t of_passes = tokens * (with_one_more - copies.all);
    ASSERT_GE(of_passes, 8U);
    const size_t first = device == 1 ? copies.in_self_test + 1 : copies.all - of_passes;
    for (size_t n = first; n <= copies.all; ++n) {
      const std::string_view damage = damages[n % std::size(damages)];
      const std::string fault =
          damaged(damage, fmt::format("device={0} first={1} last={1}", device, n));
      SCOPED_TRACE(fault);
      const Ending ending = logits(fault, flags, tokens);
      EXPECT_EQ(count("fault", device).all, 1U);
      if (ending.status == 0 && damage != "flipped") {
        EXPECT_EQ(hash_of(ending), sound_hash);
      } else {
        expect_names_the_gpu(ending.failure(corrupt), device);
      }
    }
  }

  void break_the_second_gpu_after_two_tokens(const char* flags) {
    const std::string sound_text = generate("", flags).out;
    const std::string two_tokens = generate("", flags, 2).out;
    const size_t sound_copies = count("vkCmdCopyBuffer", 2).all;
    ASSERT_GT(sound_text.size(), two_tokens.size());
    for (const char* damage : damages) {
      SCOPED_TRACE(damage);
      const Ending ending =
          generate(damaged(damage, fmt::format("device=2 first={}", sound_copies + 1)), flags);
      EXPECT_EQ(ending.status, 1);
      EXPECT_TRUE(contains(ending.err, "error[device-transfer-corrupt]: vulkan:0 #2"))
          << ending.err;
      const std::string printed = ending.out.substr(0, ending.out.find_last_not_of('\n') + 1);
      EXPECT_EQ(printed + "\n", two_tokens);
      EXPECT_TRUE(sound_text.starts_with(printed)) << printed;
    }
  }
};

TEST_F(BrokenGpuCopies, FromTheStartAreAvoidedWithAWarning) {
  const std::string sound_hash = hash_of(logits("", one_gpu));
  for (const char* damage : damages) {
    for (const char* which : {"direction=to", "direction=from"}) {
      SCOPED_TRACE(damaged(damage, which));
      expect_detour(damaged(damage, which), one_gpu, sound_hash);
    }
  }
}

TEST_F(BrokenGpuCopies, OfLargeSizesOnlyAreAvoidedToo) {
  const std::string sound_hash = hash_of(logits("", one_gpu));
  for (const std::string direction : {"to", "from"}) {
    const Json warning =
        expect_detour(damaged("flipped", "above=4000 direction=" + direction), one_gpu, sound_hash);
    EXPECT_EQ(text_of(warning["evidence"]["direction"]), direction + " the device");
    EXPECT_GT(warning["evidence"]["bytes"].count(), 4000U);
  }
}

TEST_F(BrokenGpuCopies, OnTheSecondGpuLeaveASplitWithTheBitsOfOne) {
  const std::string sound_hash = hash_of(logits("", one_gpu));
  for (const char* split : {by_rows, by_layers}) {
    SCOPED_TRACE(split);
    expect_detour(damaged("zeroed", "device=2"), split, sound_hash, 2);
  }
}

TEST_F(BrokenGpuCopies, AreAnErrorWithNoOtherPath) {
  const std::string broken_shader = "kernel=1, constants=1 skip=1";
  const std::string flags = one_gpu;
  expect_names_the_gpu(logits(damaged("stale"), flags + " --copy-path staged").failure(corrupt));
  expect_names_the_gpu(logits(broken_shader, flags + " --copy-path mapped").failure(corrupt));
  expect_names_the_gpu(logits(damaged("stale", broken_shader), flags).failure(corrupt));
}

TEST_F(BrokenGpuCopies, FailTheirOwnCaseOfTheDeviceTest) {
  using Verdicts = std::map<std::string, std::string>;
  const Ending ending = test_devices(damaged("flipped", "above=1000000"), "copies");
  EXPECT_EQ(ending.status, 1);
  EXPECT_EQ(verdicts_by_name(ending.json()),
            (Verdicts{{"vulkan:0/copies/staged", "fail"}, {"vulkan:0/copies/mapped", "pass"}}));
  expect_names_the_gpu(finding_with(ending.json(), corrupt));
}

TEST_F(BrokenGpuCopies, AreNotTakenForAWrongKernel) {
  for (const char* which : {"", "above=20000"}) {
    const Ending ending = test_devices(damaged("flipped", which), "/product/q4_0");
    EXPECT_EQ(verdicts_by_name(ending.json()).at("vulkan:0/product/q4_0"), "pass") << ending.out;
    EXPECT_GT(count("fault").all, 0U);
  }
}

TEST_F(BrokenGpuCopies, StopAGenerationSplitByRows) {
  break_the_second_gpu_after_two_tokens(by_rows);
}

TEST_F(BrokenGpuCopies, StopAGenerationSplitByLayers) {
  break_the_second_gpu_after_two_tokens(by_layers);
}

TEST_F(BrokenGpuCopies, StopARunOnTheMappedPathToo) {
  const std::string flags = std::string(by_rows) + " --copy-path mapped";
  const std::string copying_shader = "device=2 kernel=1, constants=1";
  logits(copying_shader, flags).success();
  const CallCounts copies = count("dispatch", 2);
  for (const size_t n : {copies.in_self_test + 1, copies.all - 1, copies.all}) {
    const Json finding =
        logits(fmt::format("{} skip={}", copying_shader, n), flags).failure(corrupt);
    expect_names_the_gpu(finding, 2);
    EXPECT_EQ(text_of(finding["evidence"]["copy_path"]), "mapped");
  }
}

TEST_F(BrokenGpuCopies, AreCaughtOneByOneOnOneGpu) {
  break_each_copy_after_the_self_test(one_gpu, 1, 2);
}

TEST_F(BrokenGpuCopies, AreCaughtOneByOneInASplitByRows) {
  break_each_copy_after_the_self_test(by_rows, 2, 1);
}

TEST_F(BrokenGpuCopies, AreCaughtOneByOneInASplitByLayers) {
  break_each_copy_after_the_self_test(by_layers, 2, 2);
}

}  // namespace
}  // namespace plumb

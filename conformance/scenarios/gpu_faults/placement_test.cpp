// What the layer shows of placements: their traffic, their choice of hardware, and their faults.
#include <fmt/core.h>

#include "conformance/scenarios/gpu_faults/faulty_gpu.h"

namespace plumb {
namespace {

using WatchedPlacement = FaultyGpu;

TEST_F(WatchedPlacement, ExpertsOnTheCpuCostOneSubmissionALayer) {
  constexpr size_t layers = 4;
  copy_fixture(PLUMB_FIXTURES "/models/qwen35moe-q8_0.gguf", "experts.gguf");
  const auto submissions = [&](int steps) {
    with_fault("",
               fmt::format("run experts.gguf --tokens 1 --ignore-eos --cpu-moe --json --steps {}{}",
                           steps, one_gpu))
        .success();
    const CallCounts counts = count("vkQueueSubmit");
    return counts.all - counts.in_self_test;
  };
  EXPECT_EQ(submissions(3) - submissions(2), layers + 1);
}

TEST_F(WatchedPlacement, NglTakesTheHardwareThatThereIs) {
  if (gpus.size() != 1) SKIP_EVEN_IN_CI() << "this needs exactly one device";
  const auto devices_with = [&](const std::string& flags) {
    return text_of(
        logits("discrete=1", " --batch 1 -ngl " + flags).success()["placement"]["devices"]);
  };
  EXPECT_EQ(devices_with("99"), text_of(Json::Array{"vulkan:0"}));
  EXPECT_EQ(devices_with("2 --tensor-split 1"), text_of(Json::Array{"vulkan:0", "cpu"}));
  EXPECT_EQ(devices_with("0"), text_of(Json::Array{"cpu"}));
  EXPECT_EQ(count("vkCreateDevice").all, 0U);
}

#if PLUMB_HAS_ZEROMQ
// The root has no GPU. It waits for the worker, whose other device waits for the root.
TEST_F(WatchedPlacement, AWorkersDeviceThatIsLostInAPassIsNamed) {
  Launch faulty = launch;
  faulty.variables["PLUMB_GPU_FAULT"] = "call=vkQueueSubmit result=-4 device=2 first=400";
  Program worker(words("worker --host 127.0.0.1 --port 0 --quiet --devices vulkan:0,vulkan:0"),
                 faulty);
  std::string address;
  worker.wait_until([&](const Ending& so_far) {
    if (!so_far.out.ends_with('\n')) return false;
    address = words(so_far.out.substr(0, so_far.out.size() - 1)).back();
    return true;
  });
  const Ending ending = generate("",
                                 " --batch 1 --threads 1 --timeout 120 --split rows --tensor-split "
                                 "1,1,1 --timing --json --workers " +
                                     address,
                                 63);
  EXPECT_TRUE(contains(ending.err, "\ntoken ")) << ending.err;
  const Json finding = ending.failure("device-lost");
  expect_names_the_gpu(finding, 2);
  EXPECT_EQ(text_of(finding["evidence"]["worker"]), address);
}
#endif

}  // namespace
}  // namespace plumb

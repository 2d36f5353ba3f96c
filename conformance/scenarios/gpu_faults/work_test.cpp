// What a token asks of the driver, as the layer counts it, and the tuning at first use.
#include <fmt/core.h>

#include <algorithm>

#include "conformance/scenarios/gpu_faults/faulty_gpu.h"

namespace plumb {
namespace {

class GpuWork : public FaultyGpu {
 protected:
  // Of the calls with this name, by a token after the fourth.
  size_t added_by_a_token(std::string_view call, const std::string& flags) {
    generate("", flags, 4).success();
    const size_t before = count(call).all;
    generate("", flags, 5).success();
    return count(call).all - before;
  }

  size_t downloaded_bytes() const {
    size_t bytes = 0;
    for (const VulkanCall& call : calls()) {
      if (call.detail.starts_with("from:")) bytes += std::stoul(call.detail.substr(5));
    }
    return bytes;
  }
};

TEST_F(GpuWork, IsOneReplayedSubmissionForEachToken) {
  for (const std::string sampling : {"", " --temperature 0.9 --seed 1"}) {
    const std::string flags = one_gpu + (" --json" + sampling);
    EXPECT_EQ(added_by_a_token("vkQueueSubmit", flags), 1U);
    EXPECT_EQ(added_by_a_token("vkBeginCommandBuffer", flags), 0U);
  }
}

TEST_F(GpuWork, CopiesBackOnlyWhatTheSamplerNeeds) {
  const std::string flags = one_gpu + std::string(" --json --temperature 0.9 --seed 1");
  generate("", flags, 4).success();
  const size_t before = downloaded_bytes();
  generate("", flags, 5).success();
  EXPECT_LT(downloaded_bytes() - before, 4 * 1024 / 20);  // Of a row of 1,024 logits.
}

TEST_F(GpuWork, IsReportedByBenchAsTheDriverSeesIt) {
  const auto bench = [&](int depth) {
    return with_fault("",
                      fmt::format("bench model.gguf --json --prompt-tokens 0 --steps 1 --warmup "
                                  "0 --repeats 1 --depth {}{}",
                                  depth, one_gpu))
        .success()["runs"]
        .items()
        .at(0);
  };
  const Json run = bench(0);
  const Json& work = run["gpu_work"];
  // The token is the last submission, and was recorded since the one before.
  const std::vector<VulkanCall> log = calls();
  const auto last = std::ranges::find(log.rbegin(), log.rend(), "vkQueueSubmit", &VulkanCall::name);
  const auto before = std::ranges::find(last + 1, log.rend(), "vkQueueSubmit", &VulkanCall::name);
  EXPECT_EQ(work["dispatches"].integer(),
            std::ranges::count(last, before, "dispatch", &VulkanCall::name));
  EXPECT_EQ(work["submissions"].count(), 1U);
  EXPECT_EQ(work["recordings"].count(), 1U);
  // Five for each of two layers; the embedding, the logits and their summary; and six checksums.
  EXPECT_EQ(work["dispatches"].count(), 2 * 5 + 3 + 6U);
  EXPECT_LT(work["barriers"].count(), work["dispatches"].count().value() + 4);
  EXPECT_GT(work["bytes_read"].count(), run["read_bytes_per_token"].count());
  // Past the first span, each layer merges the spans.
  EXPECT_EQ(bench(256)["gpu_work"]["dispatches"].count(), 2 * 6 + 3 + 6U);
}

class GpuTuning : public FaultyGpu {
 protected:
  void SetUp() override {
    FaultyGpu::SetUp();
    if (IsSkipped()) return;
    plumb_json("synth --shape smollm2-135m --type q4_0 --out model.gguf").success();
  }

  // The winner for few tokens, and how many kernels were compiled.
  std::pair<std::string, size_t> tuned(const Ending& ending) const {
    const Json gpu = ending.success()["placement"]["gpus"].items().at(0);
    return {text_of(gpu["tilings"]["few tokens in blocks of 32"]), count("kernel").all};
  }
};

TEST_F(GpuTuning, KeepsTheWinnerAndNeverOneThatIsWrong) {
  const std::string cpu_hash = hash_of(logits("", "", 1));
  // Software's usual tiling has 128 rows.
  const Ending first = logits("tiling=128,1,1,128, miscompile=2", one_gpu, 1);
  const auto [winner, kernels] = tuned(first);
  EXPECT_EQ(hash_of(first), cpu_hash);
  EXPECT_TRUE(contains(winner, " threads") && !winner.starts_with("128x")) << winner;
  const Json warning = finding_with(first.json(), "device-wrong-result");
  EXPECT_EQ(text_of(warning["severity"]), "warning");
  EXPECT_TRUE(text_of(warning["evidence"]["tiling"]).starts_with("128x"));

  const auto [kept, fewer_kernels] = tuned(logits("", one_gpu, 1));
  EXPECT_EQ(kept, winner);
  EXPECT_LT(fewer_kernels, kernels);
}

}  // namespace
}  // namespace plumb

// Nodes that compute on GPUs of their own.
#include "conformance/scenarios/gpu/gpu_fixture.h"
#include "conformance/scenarios/nodes/mpi_fixture.h"

namespace plumb {
namespace {

constexpr const char* gpu_logits =
    "logits small.gguf --tokens 1,200,3,4,5,6,7,8,9 --batch 8 --out out.npy --threads 1";

void expect_bits_on(const Words& devices, const Json& result, const std::string& hash) {
  EXPECT_EQ(text_of(result["placement"]["node_devices"]), text_of(Json::list(devices)));
  EXPECT_EQ(text_of(result["logits_hash"]), hash);
}

using GpuNodes = WithGpu<NodesTest>;

TEST_F(GpuNodes, StartedByTheRootGiveTheCpusBits) {
  const std::string hash = hash_of(gpu_logits);
  for (const std::string split : {"rows", "layers"}) {
    const Ending ending =
        on_nodes(gpu_logits,
                 "--devices vulkan:0 --nodes 2 --tensor-split 1,1 --timeout 120 --split " + split);
    expect_bits_on({"vulkan:0", "vulkan:0"}, ending.success(), hash);
  }
}

TEST_F(GpuNodes, AWorkerServesRootsOfEitherKind) {
  const WorkerProcess worker(launch, "--devices vulkan:0");
  const std::string shared = "--tensor-split 1,1 --timeout 120 --workers " + worker.address;
  expect_bits_on({"vulkan:0", "vulkan:0"},
                 on_nodes(gpu_logits, "--devices vulkan:0 --split rows " + shared).success(),
                 hash_of(gpu_logits));

  copy_fixture(PLUMB_FIXTURES "/models/qwen3moe-q4_0.gguf", "experts.gguf");
  for (const char* split : {"rows", "layers"}) {
    const Json report = on_nodes("conform experts.gguf --filter same-bits/cpu --threads 1",
                                 shared + " --split " + split)
                            .success();
    EXPECT_EQ(text_of(report["placement"]["node_devices"]),
              text_of(Json::Array{"cpu", "vulkan:0"}));
    auto verdicts = verdicts_by_name(report);
    for (const char* name : {"exact/same-bits/cpu", "fast/same-bits/cpu"})
      EXPECT_EQ(verdicts[name], "pass") << split;
  }
}

TEST_F(GpuNodes, MayHaveSeveralDevicesAndKeepTheirExpertsOnTheCpu) {
  const WorkerProcess worker(launch, "--devices vulkan:0,vulkan:0,cpu");
  copy_fixture(PLUMB_FIXTURES "/models/qwen35moe-q8_0.gguf", "experts.gguf");
  const std::string logits =
      "logits experts.gguf --tokens 1,2,3 --batch 1 --out out.npy --threads 1";
  const std::string hash = hash_of(logits);
  const std::string shared = " --cpu-moe --timeout 120 --workers " + worker.address;
  for (const std::string split : {"rows", "layers"}) {
    const Json result =
        on_nodes(logits, "--tensor-split 1,1,1,1 --split " + split + shared).success();
    expect_bits_on({"cpu", "vulkan:0,vulkan:0,cpu"}, result, hash);
    EXPECT_EQ(result["placement"]["cpu_moe"].boolean(), true);
  }
  expect_bits_on({"vulkan:0,cpu", "vulkan:0"},
                 on_nodes(logits, "--devices vulkan:0 --nodes 2 -ngl 3 --timeout 120").success(),
                 hash);
}

TEST_F(GpuNodes, ThatNglLeavesIdleAreNamed) {
  const WorkerProcess worker(launch, "");
  const Ending ending =
      on_nodes(gpu_logits, "--devices vulkan:0 -ngl 99 --timeout 120 --workers " + worker.address);
  EXPECT_EQ(ending.success()["placement"]["nodes"].count(), 1U);
  EXPECT_TRUE(contains(ending.out, "-ngl leaves no layer for " + worker.address)) << ending.out;
}

using GpuRanks = WithGpu<MpiTest>;

TEST_F(GpuRanks, GiveTheCpusBits) {
  const std::string hash = hash_of(gpu_logits);
  launch.launcher = mpirun(2);
  const Json result =
      on_nodes(gpu_logits, "--devices vulkan:0 --tensor-split 1,1 --timeout 120 --split rows")
          .success();
  EXPECT_EQ(text_of(result["placement"]["network"]), "mpi");
  expect_bits_on({"vulkan:0", "vulkan:0"}, result, hash);
  expect_bits_on(
      {"vulkan:0,cpu", "vulkan:0,cpu"},
      on_nodes(gpu_logits, "--devices vulkan:0,cpu --tensor-split 1,1 --timeout 120 --split rows")
          .success(),
      hash);
}

}  // namespace
}  // namespace plumb

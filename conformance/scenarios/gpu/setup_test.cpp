// Flags, and machines on which a driver or a cache is missing or broken.
#include "conformance/scenarios/gpu/gpu_fixture.h"
#include "platform/file.h"

namespace plumb {
namespace {

Words logits_with(const std::string& flags) {
  return Words{"logits", PLUMB_FIXTURES "/models/llama-f32.gguf"} +
         words("--tokens 1,2,3 --batch 1 --out out.npy " + flags);
}

class NoDriver : public ProgramTest {
 protected:
  NoDriver() {
    launch.variables["VK_ICD_FILENAMES"] = launch.variables["VK_DRIVER_FILES"] =
        folder.path("absent.json");
  }
};

TEST_F(NoDriver, TheListHasTheCpuAndSaysWhy) {
  const Json list = plumb_json("devices").success();
  ASSERT_EQ(list["devices"].items().size(), 1U);
  EXPECT_EQ(text_of(list["devices"].items()[0]["id"]), "cpu");
  EXPECT_EQ(text_of(list["findings"].items().at(0)["code"]), "device-unavailable");
}

TEST_F(NoDriver, OnlyAGpuThatIsNamedIsMissed) {
  for (const char* flags : {"", "--devices cpu", "--devices auto"}) {
    EXPECT_EQ(
        text_of(plumb_json(logits_with(flags)).success()["placement"]["devices"].items().at(0)),
        "cpu");
  }
  plumb_json(logits_with("--devices vulkan:0")).failure("device-unavailable");
  plumb_json(logits_with("--devices cpu,vulkan:0")).failure("device-unavailable");
  plumb_json("devices --test --devices vulkan:0").failure("device-unavailable");
}

class GpuSetup : public GpuTest {
 protected:
  std::string hash_on_gpu() const {
    return std::string(
        plumb_json(logits_with("--devices vulkan:0")).success()["logits_hash"].text().value());
  }
};

TEST_F(GpuSetup, AutoPassesOverSoftwareDevices) {
  for (const vulkan::GpuInfo& gpu : must(vulkan::list_gpus())) {
    if (gpu.kind != vulkan::GpuKind::software) SKIP_EVEN_IN_CI() << gpu.name << " is hardware";
  }
  const Json automatic = plumb_json(logits_with("--devices auto")).success();
  EXPECT_TRUE(automatic["placement"]["gpus"].is_null());
  EXPECT_EQ(text_of(automatic["logits_hash"]),
            text_of(plumb_json(logits_with("")).success()["logits_hash"]));
}

TEST_F(GpuSetup, BadFlagsAreFindings) {
  std::string too_many = "--devices cpu";
  for (int i = 0; i < 32; ++i) too_many += ",cpu";
  const Words misuses = {"--devices gpu",
                         "--devices vulkan:",
                         "--devices vulkan:-1",
                         "--devices vulkan:4294967296",
                         "--devices vulkan:0,",
                         "--devices auto,cpu",
                         too_many,
                         "--copy-path direct",
                         "--devices vulkan:0 --device-memory lots",
                         "--devices vulkan:0 --device-memory 1G,1G",
                         "--devices vulkan:0 --tensor-split 1,1",
                         "--devices cpu,cpu --tensor-split 0,0",
                         "--devices cpu,cpu --tensor-split 1,-1",
                         "--devices cpu,cpu --tensor-split 1,nan",
                         "--devices cpu,cpu --tensor-split 1,inf"};
  for (const std::string& flags : misuses) {
    SCOPED_TRACE(flags);
    plumb_json(logits_with(flags)).failure("bad-usage", 2);
  }
  for (const char* flags : {"--devices vulkan:99", "--devices cuda:0", "--gpu-index 99"}) {
    SCOPED_TRACE(flags);
    plumb_json(logits_with(flags)).failure("device-unavailable");
  }
  EXPECT_EQ(files(), Words());
}

TEST_F(GpuSetup, ThePipelineCacheMayBeDamagedOrUnwritable) {
  const std::string expected = hash_on_gpu();
  const std::string cache = ".cache/plumbline/pipelines-v1";
  const Words names = list_directory(home.path(cache));
  ASSERT_EQ(names.size(), 1U);
  const std::string file = join_path(cache, names[0]);
  std::string flipped = file_bytes(home.path(file));
  flipped.back() ^= 1;
  for (const std::string& damaged : {flipped.substr(0, 5), flipped}) {
    home.write(file, damaged);
    EXPECT_EQ(hash_on_gpu(), expected);
    EXPECT_NE(file_bytes(home.path(file)), damaged) << "it stays useless";
  }
  // Permissions would not stop root, but nobody can write below a file.
  launch.variables["HOME"] = home.path(file);
  EXPECT_EQ(hash_on_gpu(), expected);
}

}  // namespace
}  // namespace plumb

// Under the Khronos validation layer, which sees misuse that one driver happens to forgive.
#include "conformance/scenarios/gpu/gpu_fixture.h"
#include "platform/cache_files.h"

namespace plumb {
namespace {

constexpr const char* synchronization = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION";
constexpr const char* gpu_assisted = "VK_VALIDATION_FEATURE_ENABLE_GPU_ASSISTED";
constexpr const char* vendors_advice =
    "VALIDATION_CHECK_ENABLE_VENDOR_SPECIFIC_ALL,VK_VALIDATION_FEATURE_ENABLE_BEST_PRACTICES";

bool has_complaints(const Ending& ending) {
  return contains(ending.err, "Validation Error") || contains(ending.err, "Validation Warning") ||
         contains(ending.err, "Validation Performance Warning");
}

class Validated : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped()) return;
    launch.deadline_seconds = 800;
    launch.variables["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation";
    launch.variables["VK_LAYER_SETTINGS_PATH"] = home.path("vk_layer_settings.txt");
    if (!regular_file_size("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json") &&
        !contains(under(synchronization, "devices").err, "Validation")) {
      GTEST_SKIP() << "the Khronos validation layer is not installed";
    }
  }

  // At the level `info` the layer announces itself, and what it checks.
  Ending under(const std::string& check, const std::string& command) const {
    home.write("vk_layer_settings.txt",
               "khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG\n"
               "khronos_validation.log_filename = /dev/stderr\n"
               "khronos_validation.report_flags = error,warn,perf,info\n"
               "khronos_validation.enables = " +
                   check + "_EXT\n");
    return plumb_json(words(command));
  }

  Json without_complaint(const std::string& check, const std::string& command) const {
    const Ending ending = under(check, command);
    EXPECT_TRUE(contains(ending.err, check)) << "the check is not active: " << ending.err;
    EXPECT_FALSE(has_complaints(ending)) << command << "\n" << ending.err.substr(0, 8000);
    return ending.success();
  }

  void expect_all_pass(const std::string& check, const std::string& flags, size_t fewest) const {
    const auto verdicts = verdicts_by_name(without_complaint(check, "devices --test " + flags));
    EXPECT_GE(verdicts.size(), fewest);
    for (const auto& [name, verdict] : verdicts) EXPECT_EQ(verdict, "pass") << name;
  }

  // A prompt for the tiled shader, and then single tokens.
  Json run_on_two_devices(const std::string& check, const std::string& flags) const {
    return without_complaint(check,
                             "run model.gguf --tokens 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,"
                             "19,20 --steps 3 --ignore-eos --ctx 32 --devices vulkan:0,vulkan:0 " +
                                 flags);
  }

  void expect_clean_runs(const std::string& fixture) const {
    copy_fixture(PLUMB_FIXTURES "/models/" + fixture, "model.gguf");
    std::set<std::string> outputs;
    for (const char* split : {"rows", "layers"}) {
      for (const std::string path : {"staged", "mapped"}) {
        const Json run =
            run_on_two_devices(synchronization, "--copy-path " + path + " --split " + split);
        const Json::Array& gpus = run["placement"]["gpus"].items();
        ASSERT_EQ(gpus.size(), 2U);
        for (const Json& gpu : gpus) EXPECT_EQ(text_of(gpu["copy_path"]), path);
        outputs.insert(text_of(run["ids"]));
      }
    }
    EXPECT_EQ(outputs.size(), 1U);
  }
};

// The control: some of the advice for single vendors is not followed, which is no fault.
TEST_F(Validated, ComplaintsReachTheTest) {
  EXPECT_TRUE(
      has_complaints(under(vendors_advice, "devices --test --filter vulkan:0/keep-tokens")));
}

TEST_F(Validated, TheWholeDeviceTestPasses) {
  expect_all_pass(synchronization, "--devices vulkan:0", 3 * 27 + 2);  // Types, and copy paths.
}

TEST_F(Validated, CopiesBetweenDevicesPass) {
  expect_all_pass(synchronization, "--devices vulkan:0,vulkan:0 --filter /to", 4);
}

TEST_F(Validated, NoShaderLeavesItsBuffers) {
  for (const std::string filter :
       {"/q4_0", "attention/f16/18", "experts/2-of-4", "rope/18", "keep-tokens", "add-normed",
        "combine", "convolve/3", "delta-rule/20x18"}) {
    expect_all_pass(gpu_assisted, "--devices vulkan:0 --copy-path mapped --filter " + filter, 1);
  }
}

TEST_F(Validated, ADenseModelOnTwoDevices) { expect_clean_runs("llama3-q4_0.gguf"); }
TEST_F(Validated, ExpertsOnTwoDevices) { expect_clean_runs("qwen3moe-q4_0.gguf"); }

}  // namespace
}  // namespace plumb

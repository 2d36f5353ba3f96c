// What GPUs compute: the goldens' logits, and the same bits however the work is divided.
#include <fmt/core.h>

#include "compute/tests/device_support.h"
#include "conformance/scenarios/gpu/gpu_fixture.h"
#include "platform/file.h"
#include "runtime/tests/embedded_models.h"

namespace plumb {
namespace {

class GpuResults : public GpuTest {
 protected:
  // Returns how many cases there were.
  size_t expect_conformance(const std::string& flags) const {
    const Json report = plumb_json(words("conform " + flags)).success();
    EXPECT_FALSE(report["placement"]["gpus"].items().empty());
    const auto verdicts = verdicts_by_name(report);
    for (const auto& [name, verdict] : verdicts) EXPECT_EQ(verdict, "pass") << name;
    return verdicts.size();
  }

  void expect_one_devices_bits(const Model& model, Precision precision) const {
    constexpr size_t tokens = 20;  // Enough for the tiled shader, with experts too.
    const auto bits = [&](const std::vector<double>& shares, Split split, uint64_t batch) {
      PlacementRequest request = on_gpus(shares, split);
      request.precision = precision;
      request.batch = batch;
      return float_bits(must(all_logits(model, request, tokens)));
    };
    const std::vector<uint32_t> expected = bits({1}, Split::rows, tokens);
    EXPECT_TRUE(bits({1}, Split::rows, 1) == expected) << "one device, at batch 1";
    const std::pair<std::vector<double>, uint64_t> ways[] = {{{1, 1}, 1},
                                                             {{0, 1}, tokens},
                                                             {{3, 1, 2}, tokens},
                                                             {{1, 1, 1, 1}, tokens},
                                                             {{1, 0, 5, 2}, 7}};
    for (const Split split : {Split::rows, Split::layers}) {
      for (const auto& [shares, batch] : ways) {
        EXPECT_TRUE(bits(shares, split, batch) == expected)
            << split_name(split) << " " << text_of(Json::list(shares)) << " at batch " << batch;
      }
    }
  }
};

TEST_F(GpuResults, EveryFixtureMeetsItsGolden) {
  launch.deadline_seconds = 800;
  EXPECT_EQ(expect_conformance("--devices vulkan:0 --filter /exact/golden"), gpu_fixtures().size());
  const auto others =
      verdicts_by_name(plumb_json("conform --devices vulkan:0 --filter /gpu").json());
  EXPECT_EQ(others.size() + gpu_fixtures().size(), list_directory(PLUMB_FIXTURES "/models").size());
  for (const auto& [name, verdict] : others) EXPECT_EQ(verdict, "skip") << name;
}

TEST_F(GpuResults, EveryArchitectureGivesOneDevicesBitsOnUpToFour) {
  std::set<const Architecture*> tried;
  for (const std::string& name : gpu_fixtures()) {
    if (name.ends_with(".gguf")) continue;
    const Model model = embedded_model(name);
    if (!tried.insert(model.architecture).second) continue;
    SCOPED_TRACE(name);
    expect_one_devices_bits(model, Precision::exact);
  }
  EXPECT_EQ(tried.size(), architectures().size() - 3);  // The Qwen3.5 family runs on the CPU.
  expect_one_devices_bits(embedded_model("qwen3moe-q4_0.gguf"), Precision::fast);
}

TEST_F(GpuResults, BitsDoNotDependOnTheSubgroupSize) {
  copy_fixture(PLUMB_FIXTURES "/models/qwen3moe-q4_0.gguf", "model.gguf");
  const auto subgroup_size = [&](const char* width) {
    launch.variables["LP_NATIVE_VECTOR_WIDTH"] = width;
    return plumb_json("devices")
        .success()["devices"]
        .items()
        .at(1)["subgroup_size"]
        .count()
        .value();
  };
  if (subgroup_size("128") == subgroup_size("256")) {
    SKIP_EVEN_IN_CI() << "the subgroup size of vulkan:0 cannot be chosen";
  }
  std::string command = "logits model.gguf --out out.npy --devices vulkan:0 --batch 69 --tokens 1";
  for (int id = 2; id <= 70; ++id) command += fmt::format(",{}", id % 60);  // Then one alone.
  std::set<std::string> hashes;
  for (const char* width : {"128", "256"}) {
    launch.variables["LP_NATIVE_VECTOR_WIDTH"] = width;
    hashes.emplace(plumb_json(words(command)).success()["logits_hash"].text().value());
  }
  EXPECT_EQ(hashes.size(), 1U);
}

// With the root on either, at both precisions.
TEST_F(GpuResults, AMixWithTheCpuMeetsTheGoldens) {
  for (const std::string devices : {"vulkan:0,cpu", "cpu,vulkan:0"}) {
    for (const char* split : {"rows", "layers"}) {
      copy_fixture(PLUMB_FIXTURES "/models/llama3-q4_0.gguf", "model.gguf");
      const std::string flags = "model.gguf --filter golden --tensor-split 1,1 --devices " +
                                devices + " --split " + split;
      SCOPED_TRACE(flags);
      EXPECT_EQ(expect_conformance(flags), 2U);
    }
  }
}

TEST_F(GpuResults, UnlikeDevicesShareExpertsOnlyByLayers) {
  copy_fixture(PLUMB_FIXTURES "/models/qwen3moe-q4_0.gguf", "model.gguf");
  const std::string mix = " --devices vulkan:0,cpu --tensor-split 1,1 --split ";
  plumb_json(words("logits model.gguf --tokens 1,2 --out out.npy" + mix + "rows"))
      .failure("unsupported-feature");
  EXPECT_EQ(expect_conformance("model.gguf --filter golden" + mix + "layers"), 2U);
}

void expect_origin(const Finding& fault, uint64_t layer, const char* op, const char* device) {
  EXPECT_EQ(fault.evidence["layer"].count(), layer) << to_text(fault);
  EXPECT_EQ(text_of(fault.evidence["op"]), op);
  EXPECT_EQ(text_of(fault.evidence["device"]), device);
}

TEST_F(GpuResults, AWeightThatIsNotANumberIsTracedToItsDevice) {
  Model model = embedded_model("llama-f32.gguf");
  const TensorKey key{1, Role::down};
  tamper(model, key, [](std::vector<float>& values) { values.back() = NAN; });
  for (const uint64_t batch : {1, 9}) {
    for (const Split split : {Split::rows, Split::layers}) {
      // Either way the second device has the last row of the last layer.
      PlacementRequest request = on_gpus({split == Split::rows ? 0.0 : 1.0, 1}, split);
      request.batch = batch;
      const Finding fault = must_fail(all_logits(model, request, 9), Code::non_finite_activation);
      expect_origin(fault, 1, "projection", "vulkan:0 #2");
      EXPECT_EQ(text_of(fault.evidence["tensor"]), model.tensors.at(key).name);
    }
  }
}

TEST_F(GpuResults, AnOverflowOfTheF16CacheIsNamed) {
  Model model = embedded_model("llama-f32.gguf");
  tamper(model, {1, Role::value}, [](std::vector<float>& values) {
    for (float& value : values) value *= 1e7F;
  });
  PlacementRequest request = on_gpus({1});
  must(all_logits(model, request, 9));  // In f32 there is room.
  request.cache_type = CacheType::f16;
  expect_origin(must_fail(all_logits(model, request, 9), Code::non_finite_activation), 1, "cache",
                "vulkan:0");
}

}  // namespace
}  // namespace plumb

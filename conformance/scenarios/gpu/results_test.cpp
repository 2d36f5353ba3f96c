// What GPUs compute: the CPU's bits, however the work is divided.
#include <fmt/core.h>

#include "compute/tests/device_support.h"
#include "conformance/scenarios/gpu/gpu_fixture.h"
#include "runtime/devices/self_test.h"
#include "runtime/tests/embedded_models.h"

namespace plumb {
namespace {

// Enough for the tiled shaders, with experts too, and then one token alone.
constexpr uint64_t tiled_batch = 20;

class GpuResults : public GpuTest {
 protected:
  // Returns the verdicts, which all have to be passes.
  std::map<std::string, std::string> expect_conformance(const std::string& flags) const {
    const Json report = plumb_json(words("conform " + flags)).success();
    EXPECT_FALSE(report["placement"]["gpus"].items().empty());
    auto verdicts = verdicts_by_name(report);
    for (const auto& [name, verdict] : verdicts) EXPECT_EQ(verdict, "pass") << name;
    return verdicts;
  }

  static void expect_the_cpus_bits(const Model& model, const PlacementRequest& request) {
    const PlacementRequest cpu{
        .threads = 1, .precision = request.precision, .cache_type = request.cache_type};
    EXPECT_TRUE(float_bits(must(all_logits(model, request, tiled_batch + 1))) ==
                float_bits(must(all_logits(model, cpu, tiled_batch + 1))))
        << text_of(Json::list(request.devices.names)) << " by " << split_name(request.split.value())
        << " " << text_of(Json::list(request.tensor_split)) << " at batch "
        << request.batch.value();
  }

  // Software is slow, so the placements take turns, and the two precisions share the cache types.
  // ci/vulkan-forms tries every combination.
  void expect_the_cpus_bits_of_every_fixture(Precision precision) const {
    const std::pair<Words, Split> placements[] = {{Words{"vulkan:0"}, Split::rows},
                                                  {Words{"vulkan:0", "vulkan:0"}, Split::rows},
                                                  {Words{"cpu", "vulkan:0"}, Split::layers},
                                                  {Words{"vulkan:0", "vulkan:0"}, Split::layers},
                                                  {Words{"vulkan:0", "cpu"}, Split::rows}};
    size_t turn = precision == Precision::fast ? 3 : 0;
    const auto caches = precision == Precision::fast ? std::vector{CacheType::f16, CacheType::q8_0}
                                                     : std::vector{CacheType::f32};
    for (const std::string& name : gpu_fixtures()) {
      const Model model = embedded_model(name);
      for (const CacheType cache : caches) {
        if (cache == CacheType::q8_0 && name.starts_with("type-")) continue;
        SCOPED_TRACE(fmt::format("{} with a cache of {}", name, cache_type_name(cache)));
        const auto& [devices, split] = placements[turn++ % std::size(placements)];
        PlacementRequest request = on_gpus(std::vector<double>(devices.size(), 1), split);
        request.devices.names = devices;
        request.precision = precision;
        request.cache_type = cache;
        request.batch = tiled_batch;
        expect_the_cpus_bits(model, request);
      }
    }
  }
};

TEST_F(GpuResults, EveryFixtureGivesTheCpusBitsWhenExact) {
  expect_the_cpus_bits_of_every_fixture(Precision::exact);
}

TEST_F(GpuResults, EveryFixtureGivesTheCpusBitsWhenFast) {
  expect_the_cpus_bits_of_every_fixture(Precision::fast);
}

// The precisions and the cache types take turns.
TEST_F(GpuResults, EveryMixtureGivesTheCpusBitsWithItsExpertsOnTheCpu) {
  const std::tuple<Words, std::vector<double>, Split> placements[] = {
      {Words{"vulkan:0"}, {1}, Split::rows},
      {Words{"vulkan:0", "vulkan:0"}, {1, 1}, Split::layers},
      {Words{"vulkan:0", "cpu", "vulkan:0"}, {1, 1, 2}, Split::rows}};
  size_t mixtures = 0;
  for (const std::string& name : gpu_fixtures()) {
    const Model model = embedded_model(name);
    if (!model.config.has_experts()) continue;
    SCOPED_TRACE(name);
    size_t turn = mixtures++;
    for (const auto& [devices, shares, split] : placements) {
      PlacementRequest request = on_gpus(shares, split);
      request.devices.names = devices;
      request.cpu_moe = true;
      request.threads = 2;
      request.precision = turn % 3 == 1 ? Precision::exact : Precision::fast;
      request.cache_type = static_cast<CacheType>((turn++ + mixtures) % 3);
      request.batch = tiled_batch;
      expect_the_cpus_bits(model, request);
    }
  }
  EXPECT_GE(mixtures, 8U);
}

TEST_F(GpuResults, UnequalAndEmptySharesGiveTheCpusBits) {
  const std::pair<std::vector<double>, uint64_t> ways[] = {
      {{1, 1}, 1}, {{0, 1}, tiled_batch}, {{1, 0, 5, 2}, 7}};
  for (const char* name : {"gemma3-bf16", "qwen35moe-q8_0.gguf"}) {
    SCOPED_TRACE(name);
    const Model model = embedded_model(name);
    for (const Split split : {Split::rows, Split::layers}) {
      for (const auto& [shares, batch] : ways) {
        PlacementRequest request = on_gpus(shares, split);
        request.precision = Precision::fast;
        request.batch = batch;
        expect_the_cpus_bits(model, request);
      }
    }
  }
}

TEST_F(GpuResults, ConformAsksForTheHashesOfCpus) {
  launch.deadline_seconds = 800;
  const auto verdicts = expect_conformance("--devices vulkan:0 --filter llama3-q4_0/");
  for (const char* precision : {"exact", "fast"}) {
    for (const char* name : {"cpu", "other-machines"})
      EXPECT_TRUE(verdicts.contains(fmt::format("llama3-q4_0/{}/same-bits/{}", precision, name)));
  }
}

TEST_F(GpuResults, PlainVulkanGivesTheCpusBits) {
  copy_fixture(PLUMB_FIXTURES "/models/llama3-q4_0.gguf", "model.gguf");
  const std::string command =
      "logits model.gguf --out out.npy --tokens 1,2,3,4,5,6,7,8,9,10 --batch 9";
  const std::string expected = text_of(plumb_json(words(command)).success()["logits_hash"]);
  launch.deadline_seconds = 800;
  launch.variables["PLUMB_VULKAN_FORMS"] = "plain";
  const Json result = plumb_json(words(command + " --devices vulkan:0")).success();
  EXPECT_EQ(text_of(result["logits_hash"]), expected);
  EXPECT_FALSE(contains(text_of(result["placement"]["gpus"].items().at(0)["arithmetic"]), "f64"));
}

TEST_F(GpuResults, OneWrongLastBitOfAnyOperationIsNamed) {
  Findings warnings;
  const Backend gpu = must(open_backends(on_gpus({1}).devices, warnings)).at(0);
  const SelfTestRunner runner(gpu, cpu::usable_isas().front());
  const std::string gpu_name = must(gpu.open({}))->name();
  const uint64_t batches[] = {1};
  std::set<std::string> tried;
  for (const OperationTest& sound : operation_tests(full_scope())) {
    if (!tried.insert(sound.operation).second) continue;
    SCOPED_TRACE(sound.name());
    OperationTest test = sound;
    test.own_batches.clear();
    test.run = [&](Device& device, uint64_t tokens) -> Result<std::vector<float>> {
      std::vector<float> values = TRY(sound.run(device, tokens));
      if (device.name() == gpu_name) values.back() = std::nextafter(values.back(), INFINITY);
      return values;
    };
    const Finding fault =
        must_fail(runner.judge(test, batches, Precision::fast), Code::device_wrong_result);
    EXPECT_EQ(text_of(fault.evidence["op"]), sound.operation);
    EXPECT_EQ(fault.evidence["wrong_values"].count(), 1U);
  }
  for (const char* name : {"product", "attention", "combine", "convolve", "delta-rule"})
    EXPECT_TRUE(tried.contains(name)) << name;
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
  std::string command = "logits model.gguf --out out.npy --batch 69 --tokens 1";
  for (int id = 2; id <= 70; ++id) command += fmt::format(",{}", id % 60);  // Then one alone.
  std::set<std::string> hashes = {text_of(plumb_json(words(command)).success()["logits_hash"])};
  command += " --devices vulkan:0";
  for (const char* width : {"128", "256"}) {
    launch.variables["LP_NATIVE_VECTOR_WIDTH"] = width;
    hashes.emplace(plumb_json(words(command)).success()["logits_hash"].text().value());
  }
  EXPECT_EQ(hashes.size(), 1U);
}

// With the root on either, at both precisions. Every shard of the rows split picks the experts.
TEST_F(GpuResults, AMixWithTheCpuConforms) {
  copy_fixture(PLUMB_FIXTURES "/models/qwen3moe-q4_0.gguf", "model.gguf");
  for (const std::string mix : {"cpu,vulkan:0 --split rows", "vulkan:0,cpu --split layers"}) {
    SCOPED_TRACE(mix);
    EXPECT_EQ(
        expect_conformance("model.gguf --filter same-bits/cpu --tensor-split 1,1 --devices " + mix)
            .size(),
        2U);
  }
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

TEST_F(GpuResults, AnExpertOnTheCpuThatIsNotANumberIsNotBlamedOnTheGpu) {
  Model model = embedded_model("mixtral-bf16");
  for (uint64_t expert = 0; expert < model.config.first<MoeConfig>()->experts.count; ++expert) {
    tamper(model, {0, Role::expert_down, Part::weight, expert},
           [](std::vector<float>& values) { values.back() = NAN; });
  }
  PlacementRequest request = on_gpus({1});
  request.cpu_moe = true;
  expect_origin(must_fail(all_logits(model, request, 1), Code::non_finite_activation), 0, "experts",
                "cpu");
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

#include "conformance/scenarios/gpu_faults/faulty_gpu.h"

#include <fmt/core.h>

#include <sstream>

#include "load/convert.h"
#include "load/synth.h"

namespace plumb {
namespace {

// The least that both splits can share, so that every copy of a run can be made to fail.
void write_two_layer_model(const std::string& path) {
  const NamedShape named{"two layers", "llama", {64, 128, 2, 4, 2, 16, 1024, 64, 1e-5F}, false};
  const Model model = synthetic_model(named, 1);
  const Vocabulary vocabulary = synthetic_vocabulary(model.config.vocabulary);
  Findings ignored;
  must(convert_to_gguf(model, must(describe_for_gguf(model, &vocabulary, ignored)),
                       {.type = &tensor_type(TypeId::q4_0), .path = path}, ignore_progress,
                       ignored));
}

}  // namespace

void FaultyGpu::SetUp() {
  launch.variables["MESA_SHADER_CACHE_DIR"] = PLUMB_SHADER_CACHE;
  launch.variables["LP_NUM_THREADS"] = "1";
  const Json listed = plumb_json("devices").success();
  for (const Json& device : listed["devices"].items()) {
    if (text_of(device["id"]) != "cpu") gpus.push_back(device);
  }
  if (gpus.empty() || !gpus[0]["unusable"].is_null()) GTEST_SKIP() << "there is no Vulkan device";
  launch.variables["VK_LAYER_PATH"] = PLUMB_LAYER_FOLDER ":/usr/share/vulkan/explicit_layer.d";
  launch.variables["VK_INSTANCE_LAYERS"] = "VK_LAYER_PLUMB_faults";
  launch.variables["PLUMB_GPU_LOG"] = folder.path("calls.txt");
  write_two_layer_model(folder.path("model.gguf"));
}

Ending FaultyGpu::with_fault(const std::string& fault, const std::string& line) {
  folder.write("calls.txt", "");
  launch.variables["PLUMB_GPU_FAULT"] = fault;
  return plumb(words(line));
}

Ending FaultyGpu::logits(const std::string& fault, const std::string& flags, int tokens) {
  std::string ids = "300";
  for (int i = 1; i < tokens; ++i) ids += fmt::format(",{}", 300 + 7 * i);
  return with_fault(fault, "logits model.gguf --out logits.npy --json --tokens " + ids + flags);
}

Ending FaultyGpu::generate(const std::string& fault, const std::string& flags, int steps) {
  return with_fault(
      fault, fmt::format("run model.gguf --tokens 300 --ignore-eos --steps {}{}", steps, flags));
}

Ending FaultyGpu::test_devices(const std::string& fault, const std::string& filter) {
  return with_fault(fault, "devices --test --json --devices vulkan:0 --filter " + filter);
}

std::vector<VulkanCall> FaultyGpu::calls() const {
  std::vector<VulkanCall> all;
  std::istringstream log(file_bytes(folder.path("calls.txt")));
  for (std::string line; std::getline(log, line);) {
    VulkanCall& call = all.emplace_back();
    std::istringstream(line) >> call.device >> call.name >> call.detail;
  }
  return all;
}

// Each self-test opens a command pool of its own, and the model opens the last.
CallCounts FaultyGpu::count(std::string_view call, int device) const {
  CallCounts counts;
  for (const VulkanCall& each : calls()) {
    if (each.device != device) continue;
    if (each.name == "vkCreateCommandPool") counts.in_self_test = counts.all;
    if (each.name == call) ++counts.all;
  }
  return counts;
}

void FaultyGpu::expect_names_the_gpu(const Json& finding, int device) const {
  const Json& evidence = finding["evidence"];
  EXPECT_EQ(text_of(evidence["device"]), device == 1 ? "vulkan:0" : "vulkan:0 #2");
  EXPECT_EQ(text_of(evidence["device_name"]), text_of(gpus[0]["name"]));
  EXPECT_EQ(text_of(evidence["driver"]), text_of(gpus[0]["driver"]));
}

std::string hash_of(const Ending& ending) {
  return std::string(ending.success()["logits_hash"].text().value());
}

Json finding_with(const Json& document, std::string_view code) {
  for (const Json& finding : document["findings"].items()) {
    if (finding["code"].text() == code) return finding;
  }
  return {};
}

}  // namespace plumb

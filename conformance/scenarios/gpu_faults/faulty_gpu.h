#pragma once

#include "conformance/test_support/program.h"

namespace plumb {

struct VulkanCall {
  int device;  // Logical devices count from 1.
  std::string name;
  std::string detail;
};

// Of one call on one device, counted from 1. The model's calls come after those of the self-test.
struct CallCounts {
  size_t in_self_test = 0;
  size_t all = 0;
};

// Runs `plumb` over the layer of this folder, whose settings are in faulty_device.h.
class FaultyGpu : public ProgramTest {
 protected:
  // The prompt goes token by token unless a test needs batches, which keeps the self-test short.
  static constexpr const char* one_gpu = " --devices vulkan:0 --batch 1";
  static constexpr const char* by_rows = " --devices vulkan:0,vulkan:0 --split rows --batch 1";
  static constexpr const char* by_layers = " --devices vulkan:0,vulkan:0 --split layers --batch 1";

  void SetUp() override;

  Ending with_fault(const std::string& fault, const std::string& line);
  Ending logits(const std::string& fault, const std::string& flags, int tokens = 2);
  Ending generate(const std::string& fault, const std::string& flags, int steps = 4);
  Ending test_devices(const std::string& fault, const std::string& filter);

  // These are about the last run.
  std::vector<VulkanCall> calls() const;
  CallCounts count(std::string_view call, int device = 1) const;

  void expect_names_the_gpu(const Json& finding, int device = 1) const;

  Json::Array gpus;
};

std::string hash_of(const Ending& ending);

// The first finding with this code, or null.
Json finding_with(const Json& document, std::string_view code);

}  // namespace plumb

#include <fmt/core.h>

#include "conformance/scenarios/gpu_faults/faulty_device.h"
#include "conformance/scenarios/gpu_faults/faulty_gpu.h"

namespace plumb {
namespace {

struct DriverError {
  const char* call;
  VkResult result;
  const char* code;
};

constexpr DriverError losses[] = {{"vkQueueSubmit", VK_ERROR_DEVICE_LOST, "device-lost"},
                                  {"vkWaitForFences", VK_ERROR_DEVICE_LOST, "device-lost"},
                                  {"vkWaitForFences", VK_TIMEOUT, "device-lost"}};

constexpr DriverError shortage_in(const char* call) {
  return {call, VK_ERROR_OUT_OF_DEVICE_MEMORY, "insufficient-memory"};
}

class GpuDriverErrors : public FaultyGpu {
 protected:
  // From the nth call on, since a failed allocation is tried again in other kinds of memory.
  void expect_finding(const DriverError& error, size_t n, const char* flags, int device) {
    const std::string fault = fmt::format("call={} result={} device={} first={}", error.call,
                                          static_cast<int>(error.result), device, n);
    SCOPED_TRACE(fault + flags);
    expect_names_the_gpu(logits(fault, flags).failure(error.code), device);
  }

  // In the self-test, while the model is loaded, and as late as can be.
  void fail_early_and_late(const DriverError& error, const char* flags, int device) {
    logits("", flags).success();
    const CallCounts counts = count(error.call, device);
    for (const size_t n : {size_t{1}, counts.in_self_test + 1, counts.all}) {
      expect_finding(error, n, flags, device);
    }
  }
};

TEST_F(GpuDriverErrors, ALostOrStuckDeviceIsAFinding) {
  for (const DriverError& loss : losses) fail_early_and_late(loss, one_gpu, 1);
}

TEST_F(GpuDriverErrors, LosingOneOfTwoDoesNotLeaveTheOtherWaiting) {
  fail_early_and_late(losses[0], by_rows, 1);
  fail_early_and_late(losses[1], by_layers, 2);
  fail_early_and_late(losses[2], by_rows, 2);
}

TEST_F(GpuDriverErrors, EachAllocationOfAModelMayFail) {
  for (const auto& [flags, device] : {std::pair{one_gpu, 1}, {by_rows, 2}}) {
    logits("", flags).success();
    const CallCounts counts = count("vkAllocateMemory", device);
    ASSERT_GT(counts.all, counts.in_self_test);
    for (size_t n = counts.in_self_test + 1; n <= counts.all; ++n) {
      expect_finding(shortage_in("vkAllocateMemory"), n, flags, device);
    }
  }
}

TEST_F(GpuDriverErrors, EachOtherCallMayFail) {
  logits("", by_layers).success();
  std::map<std::string, size_t> totals;
  for (const VulkanCall& call : calls()) {
    if (call.device == 2 && call.name.starts_with("vk")) ++totals[call.name];
  }
  totals.erase("vkCmdCopyBuffer");  // It has no result.
  ASSERT_GE(totals.size(), 19U);
  for (const auto& [call, last] : totals) {
    expect_finding(shortage_in(call.c_str()), last, by_layers, 2);
  }
}

TEST_F(GpuDriverErrors, ADeviceThatDoesNotStartIsUnavailable) {
  expect_finding({"vkCreateDevice", VK_ERROR_INITIALIZATION_FAILED, "device-unavailable"}, 1,
                 one_gpu, 1);
}

}  // namespace
}  // namespace plumb

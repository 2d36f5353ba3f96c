#pragma once

#include "compute/selftest/copies.h"
#include "compute/selftest/operations.h"
#include "model/model.h"
#include "runtime/devices/backend.h"
#include "runtime/pass_settings.h"

// No GPU is trusted before it has shown that it copies and computes correctly. Every finding names
// the device or the pair, and the driver.
namespace plumb {

// Compares one backend's results with the CPU's, bit for bit.
class SelfTestRunner {
 public:
  SelfTestRunner(Backend backend, cpu::Isa isa) : backend_(std::move(backend)), isa_(isa) {}

  Status judge(const OperationTest& test, std::span<const uint64_t> batches,
               Precision precision) const;

 private:
  Backend backend_;
  cpu::Isa isa_;
};

// `from` and `to` may be the same.
Status check_copies(const Backend& from, const Backend& to, std::span<const CopySize> sizes);

// Tries each path, unless the user chose one, and gives the backend the first that works.
Status choose_copy_path(Backend& backend, const DeviceRequest& request,
                        std::span<const CopySize> sizes, Findings& warnings);

// Opens a worker's devices, each with a copy path that passed the test. There is at least one.
Result<std::vector<Backend>> open_worker_backends(const DeviceRequest& request, Findings& warnings);

// The quick self-test, of only what this model uses. With `auto`, a backend that fails is dropped.
Status test_backends(std::vector<Backend>& backends, const DeviceRequest& request,
                     const Model& model, const PassSettings& settings, Findings& warnings);

}  // namespace plumb

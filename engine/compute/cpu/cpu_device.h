#pragma once

#include <memory>

#include "compute/cpu/kernel_sets.h"
#include "compute/device.h"

namespace plumb::cpu {

struct DeviceOptions {
  Isa isa;
  size_t threads = 1;
  Precision precision = Precision::fast;
  size_t batch = 1;  // The most tokens that an operation will be given.
};

Result<std::unique_ptr<Device>> open_device(const DeviceOptions& options);

}  // namespace plumb::cpu

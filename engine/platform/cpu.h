#pragma once

#include <cstddef>
#include <string>

namespace plumb {

// What both the processor and the operating system support.
struct CpuFeatures {
  bool avx2 = false;  // With FMA and F16C.
  bool avx_vnni = false;
  bool avx512 = false;       // F, BW, DQ, VL and VNNI.
  bool dot_product = false;  // On Arm.
};

CpuFeatures cpu_features();
std::string cpu_name();

// Threads worth starting: the physical cores that affinity allows, within the CPU quota.
size_t usable_cores(const std::string& root = "");

}  // namespace plumb

#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace plumb {

// This machine's peak rates, for the roofline.
struct MachineLimits {
  double bytes_per_second = 0;           // Read from memory.
  double int8_products_per_second = 0;   // Multiply-adds.
  double float_products_per_second = 0;  // The same in f32.
};

struct LimitsProbe {
  std::string_view isa;  // One of usable_isas().
  uint64_t threads = 1;
  uint64_t bytes = 0;  // Read again and again, and all the memory that the probe takes.
  double seconds = 0;  // For each of the three, roughly. The best of several samples counts.
};

Result<MachineLimits> measure_limits(const LimitsProbe& probe);

}  // namespace plumb

#pragma once

#include <span>
#include <vector>

#include "platform/memory.h"

namespace plumb::micro {

// Weights and KV caches for all cases. It is handed out in a ring, so what a step reads has long
// left the processor's caches. Its bytes are ordinary numbers in every type and every layout.
class ColdMemory {
 public:
  static constexpr uint64_t least_bytes = 16 << 20;

  static Result<ColdMemory> create(uint64_t bytes);

  // Aligned to 64. `bytes` is at most least_bytes.
  const std::byte* next(size_t bytes);

 private:
  explicit ColdMemory(Pages pages) : pages_(std::move(pages)) {}

  Pages pages_;
  size_t used_ = 0;
};

// Seeded, and between -1 and 1.
std::vector<float> activations(size_t count);

// Zeros show that nothing was computed, and subnormal or non-finite values would skew the timing.
Status check_ordinary(std::span<const float> results);

}  // namespace plumb::micro

#pragma once

#include "compute/cpu/host_buffer.h"
#include "compute/cpu/kernels.h"
#include "platform/thread_pool.h"

namespace plumb::cpu {

// Spreads the recurrent operations over threads by channels and heads. Tokens go one by one, since
// a chunked form would give other bits for other batches.
class Recurrence {
 public:
  Recurrence(const KernelSet& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

  static uint64_t scratch_bytes(const DeltaNetConfig& config);  // Of a thread.
  Status reserve_for(const DeltaNetConfig& config);

  void convolve(std::span<const Convolution> convolutions, std::span<const StateRun> runs);
  void delta_rule(HostBuffer& out, const DeltaRule& rule, std::span<const StateRun> runs);

 private:
  void convolve_channels(const Convolution& convolution, Range channels, const StateRun& run) const;
  void advance_head(HostBuffer& out, const DeltaRule& rule, size_t head, Range tokens,
                    const float* from, float* to, float* scratch) const;

  const KernelSet& kernels_;
  ThreadPool& pool_;
  Scratch scratch_;
};

}  // namespace plumb::cpu

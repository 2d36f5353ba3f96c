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

  Status reserve_for(uint64_t key_size, uint64_t value_size);

  void convolve(std::span<const Convolution> convolutions, std::span<const StateRun> runs);
  void delta_rule(HostBuffer& out, const DeltaRule& rule, std::span<const StateRun> runs);
  void selective_scan(HostBuffer& out, const SelectiveScan& scan, std::span<const StateRun> runs);
  void pool_keys(HostBuffer& out, const Pooling& pooling, std::span<const StateRun> runs,
                 std::span<const uint32_t> positions);

 private:
  // Some tokens of one head, and where its state is before and after them.
  struct HeadStep {
    size_t head;
    Range tokens;
    const float* from;
    float* to;
    float* scratch;
  };

  template <class Advance>
  void for_each_step(Range heads, HostBuffer& states, size_t floats_per_state,
                     std::span<const StateRun> runs, const Advance& advance);
  void convolve_channels(const Convolution& convolution, Range channels, const StateRun& run) const;
  void advance_head(HostBuffer& out, const DeltaRule& rule, const HeadStep& step) const;
  void advance_head(HostBuffer& out, const SelectiveScan& scan, const HeadStep& step) const;

  const KernelSet& kernels_;
  ThreadPool& pool_;
  Scratch scratch_;
};

}  // namespace plumb::cpu

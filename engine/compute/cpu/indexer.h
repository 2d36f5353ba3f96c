#pragma once

#include "compute/cpu/host_buffer.h"
#include "compute/cpu/kernels.h"
#include "platform/thread_pool.h"

namespace plumb::cpu {

// Device::choose_blocks(). A token's queries become the rows of an F32 matrix, whose kernel takes
// the keys for its inputs, just where they lie.
class Indexer {
 public:
  Indexer(const KernelSet& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

  Status reserve_for(const IndexShape& shape);

  void choose_blocks(HostBuffer& chosen, const BlockScores& scores, const PageTables& tables,
                     std::span<const uint32_t> positions);

 private:
  void score(const BlockScores& scores, size_t token, const uint32_t* table, Range blocks,
             uint64_t* ranks, size_t thread) const;

  const KernelSet& kernels_;
  ThreadPool& pool_;
  Scratch ranks_;  // For each of some tokens and each block: its score's rank, then ~ its number.
  Scratch panels_;
  Scratch kernel_scratch_;
};

}  // namespace plumb::cpu

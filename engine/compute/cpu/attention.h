#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/cpu/attention_spans.h"

namespace plumb::cpu {

// Sparse attention copies the keys and values that so many tokens see, and attends to the copies.
constexpr uint64_t gathered_tokens = 4;

// Keeps keys and values in the layout that kernels.h describes, and spreads attention over threads.
class Attention {
 public:
  Attention(const KernelSet& kernels, ThreadPool& pool)
      : kernels_(kernels), pool_(pool), spans_(kernels, pool) {}

  Result<std::unique_ptr<KvCache>> make_cache(const CacheShape& shape);

  void store(KvCache& cache, const PageTables& tables, const HostBuffer& keys,
             const HostBuffer& values, std::span<const uint32_t> positions);
  static void copy_page(KvCache& cache, PageCopy copy);
  static void copy_entry_page(KvCache& cache, PageCopy copy);
  void attend(HostBuffer& out, const HostBuffer& queries, QueryHeads heads, const KvCache& cache,
              const PageTables& tables, std::span<const uint32_t> positions);
  void attend_sparsely(HostBuffer& out, const HostBuffer& queries, QueryHeads heads,
                       const KvCache& cache, const PageTables& tables,
                       std::span<const uint32_t> positions, const Selection& selection);

 private:
  const KernelSet& kernels_;
  ThreadPool& pool_;
  AttentionSpans spans_;
  Scratch scratch_;
  Scratch widened_;
  Scratch gathered_;
  std::vector<size_t> task_ends_;  // By run.
};

}  // namespace plumb::cpu

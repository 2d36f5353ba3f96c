#pragma once

#include "compute/vulkan/ops/lists.h"
#include "compute/vulkan/ops/objects.h"

namespace plumb::vulkan {

// Where the tokens of a batch are in the cache.
struct CachedTokens {
  const PageTables& tables;
  std::span<const uint32_t> positions;
};

// Keeps keys and values, and attends to them.
class Attention {
 public:
  Attention(Context& context, Arena& arena, Stream& stream, Lists& lists)
      : context_(context), arena_(arena), stream_(stream), lists_(lists) {}

  Result<std::unique_ptr<KvCache>> make_cache(const CacheShape& shape);

  void store(const GpuCache& cache, const GpuBuffer& keys, const GpuBuffer& values,
             CachedTokens tokens);
  void copy_page(const GpuCache& cache, PageCopy copy);

  // With `unrotated`, every sequence has one token, which is also rotated and stored.
  void attend(const GpuBuffer& out, const GpuBuffer& queries, QueryHeads heads,
              const GpuCache& cache, CachedTokens tokens, const Qkv* unrotated = nullptr);

 private:
  struct Job {
    const GpuBuffer& out;
    const GpuBuffer& queries;
    QueryHeads heads;
    const GpuCache::Piece& cache;
    std::span<const uint32_t> positions;
    Span list;
    const Qkv* unrotated;
  };

  Span list_of(CachedTokens tokens);
  Kernel kernel_for(const Job& job, uint64_t wanted_queries) const;
  Span summaries_for(const Job& job, uint64_t token_spans);
  void dispatch(const Job& job, Range tokens, bool is_one_sequence);

  Context& context_;
  Arena& arena_;
  Stream& stream_;
  Lists& lists_;
  Span summaries_;  // Partial softmax results by token, head and span.
};

}  // namespace plumb::vulkan

#pragma once

#include "compute/vulkan/objects.h"

namespace plumb::vulkan {

// Keeps keys and values, and attends to them. `list` holds the positions of the whole batch on the
// device, and then the page tables, of which the one for `run` starts at `run.table`. `positions`
// are those of `run`.
class Attention {
 public:
  Attention(Context& context, Arena& arena, Stream& stream)
      : context_(context), arena_(arena), stream_(stream) {}

  Result<std::unique_ptr<KvCache>> make_cache(const CacheShape& shape);

  void store(const GpuCache::Piece& cache, const GpuBuffer& keys, const GpuBuffer& values,
             Span list, CachedRun run, std::span<const uint32_t> positions);
  void copy_page(const GpuCache::Piece& cache, PageCopy copy);
  void attend(const GpuBuffer& out, const GpuBuffer& queries, QueryHeads heads,
              const GpuCache::Piece& cache, Span list, CachedRun run,
              std::span<const uint32_t> positions);

 private:
  Context& context_;
  Arena& arena_;
  Stream& stream_;
  Span summaries_;  // Partial softmax results by span and head, for one token.
};

}  // namespace plumb::vulkan

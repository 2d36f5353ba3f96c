#pragma once

#include "compute/vulkan/objects.h"

namespace plumb::vulkan {

// Keeps keys and values, and attends to them. `list` holds the positions on the device.
class Attention {
 public:
  Attention(Context& context, Arena& arena, Stream& stream)
      : context_(context), arena_(arena), stream_(stream) {}

  Result<std::unique_ptr<KvCache>> make_cache(const CacheShape& shape);

  void store(const GpuCache& cache, const GpuBuffer& keys, const GpuBuffer& values, Span list,
             uint64_t tokens);
  void attend(const GpuBuffer& out, const GpuBuffer& queries, QueryHeads heads,
              const GpuCache& cache, Span list, std::span<const uint32_t> positions);

 private:
  Context& context_;
  Arena& arena_;
  Stream& stream_;
  Span summaries_;  // Of each span of each head, for one token.
};

}  // namespace plumb::vulkan

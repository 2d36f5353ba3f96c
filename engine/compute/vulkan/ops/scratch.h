#pragma once

#include <map>
#include <tuple>

#include "compute/vulkan/ops/objects.h"

namespace plumb::vulkan {

inline Result<GpuBuffer> new_buffer(Stream& stream, uint64_t rows, uint64_t columns) {
  const Span span = TRY(stream.take_zeros(4 * rows * GpuBuffer::stride_for(columns)));
  return GpuBuffer(span, rows, columns);
}

// Buffers for what an operation works out on the way, made when they are first needed.
class Scratch {
 public:
  enum class Use : uint8_t {
    normed,
    blocks,
    wide_blocks,
    transformed,
    transformed_blocks,
    transformed_wide_blocks,
    by_slot,
    head_inputs,
    delta_steps,
    delta_outputs,
    block_ranks,
    logit_summaries
  };

  explicit Scratch(Stream& stream) : stream_(stream) {}

  // Each size has its own, so that padding stays zeros. After a failure nothing more is recorded.
  const GpuBuffer& get(Use use, uint64_t rows, uint64_t columns) {
    const auto [place, is_new] = buffers_.try_emplace({use, rows, columns}, Span(), rows, columns);
    if (is_new) {
      Result<GpuBuffer> made = new_buffer(stream_, rows, columns);
      stream_.fail(made.status());
      if (made.ok()) place->second = made.take();
    }
    return place->second;
  }

 private:
  Stream& stream_;
  std::map<std::tuple<Use, uint64_t, uint64_t>, GpuBuffer> buffers_;
};

}  // namespace plumb::vulkan

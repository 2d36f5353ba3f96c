#pragma once

#include "compute/vulkan/ops/objects.h"

// The Device's operations on residual streams.
namespace plumb::vulkan {

inline void mix_streams(Stream& stream, const StreamMix& mix, uint64_t tokens) {
  const GpuBuffer& x = on_gpu(mix.x);
  const GpuBuffer& out = on_gpu(mix.out);
  const GpuBuffer weights = mix.weights != nullptr ? on_gpu(*mix.weights) : GpuBuffer();
  const uint64_t width = x.columns / mix.inputs;
  stream.dispatch({"streams"},
                  {Shader::mix_streams,
                   {static_cast<uint32_t>(mix.inputs), static_cast<uint32_t>(mix.outputs)}},
                  {weights.first_rows(tokens), x.first_rows(tokens), out.first_rows(tokens)},
                  {width, x.stride, out.stride, weights.stride, mix.first_weight, mix.scale,
                   mix.adds ? 1U : 0U},
                  {divide_up(width, group_threads), tokens, 1});
}

inline void weigh_streams(Stream& stream, const GpuBuffer& weights, const StreamsConfig& streams,
                          const GpuBuffer& scales, const GpuBuffer& biases, uint64_t tokens) {
  stream.dispatch({"streams"}, {Shader::weigh_streams, {static_cast<uint32_t>(streams.count)}},
                  {scales.span, biases.span, weights.first_rows(tokens)},
                  {tokens, weights.stride, biases.columns != streams.count ? 1U : 0U,
                   streams.sinkhorn_steps, streams.epsilon},
                  {divide_up(tokens, group_threads), 1, 1});
}

inline void match_streams(Stream& stream, const GpuBuffer& gates, const GpuBuffer& keys,
                          const GpuBuffer& queries, uint64_t tokens) {
  stream.dispatch({"streams"}, {Shader::match_streams},
                  {keys.first_rows(tokens), queries.first_rows(tokens), gates.span},
                  {keys.columns / gates.columns, keys.stride, gates.stride},
                  {gates.columns, tokens, 1});
}

}  // namespace plumb::vulkan

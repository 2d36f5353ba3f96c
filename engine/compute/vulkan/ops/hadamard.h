#pragma once

#include "compute/vulkan/ops/objects.h"

namespace plumb::vulkan {

// The rows that a look-up has written: those of the `ids` that a table holds.
struct LookedUp {
  Span ids;
  Range held;
  float scale = 1;  // Multiplies them once they are unfolded.
};

// Hadamard::apply() of the rows `tokens` of `x`; or with `looked_up`, Hadamard::unfold().
inline void hadamard(Stream& stream, const GpuHadamard& transform, const GpuBuffer& out,
                     const GpuBuffer& x, Range tokens, const LookedUp& looked_up = {}) {
  const uint64_t span = std::max<uint64_t>(transform.block, 256);  // A workgroup's columns.
  stream.dispatch(
      {"Hadamard transform"},
      {Shader::hadamard, {static_cast<uint32_t>(transform.block), static_cast<uint32_t>(span)}},
      {transform.sources, x.first_rows(tokens.size()), out.first_rows(tokens.size()),
       looked_up.ids},
      {x.columns, tokens.begin, x.stride, transform.norm, looked_up.ids.bytes != 0 ? 1U : 0U,
       looked_up.held.begin, looked_up.held.size(), looked_up.scale},
      {divide_up(x.columns, span), tokens.size(), 1});
}

}  // namespace plumb::vulkan

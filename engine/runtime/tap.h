#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "base/result.h"

namespace plumb {

// In the order of a pass. Those between the first and the last two are in the layers.
enum class TapPoint : uint8_t {
  embedding,
  attention_norm,
  q,
  k,
  v,
  q_norm,
  k_norm,
  q_rope,
  k_rope,
  delta_conv,  // A DeltaNet layer has this in place of those from `q` on.
  scan,        // And a Mamba-2 layer this: its gated heads, before their norm.
  attention,
  attention_residual,
  ffn_norm,
  ffn_hidden,  // Not in a mixture of experts.
  ffn_residual,
  output_norm,
  logits,  // These go to the sink, and never to a tap.
};

constexpr bool is_in_layer(TapPoint point) {
  return point > TapPoint::embedding && point < TapPoint::output_norm;
}

struct Tapped {
  TapPoint point;
  uint64_t layer;  // 0 outside the layers.
  std::span<const uint32_t> positions;
  uint64_t width;
  std::span<float> values;  // A row for each position.

  std::span<float> row(size_t token) const { return values.subspan(token * width, width); }
};

// A forward hook, which may read and change activations. Changes to the norms of the residual have
// no effect, since those are fused into the matrix products.
using Tap = std::function<Status(const Tapped&)>;

}  // namespace plumb

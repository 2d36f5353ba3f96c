#pragma once

#include <array>
#include <variant>

#include "model/blocks/attention.h"
#include "model/blocks/delta_net.h"
#include "model/blocks/feed_forward.h"

namespace plumb {

// x += mixer(norm(x)); x += ffn(norm(x))
struct LayerConfig {
  std::variant<AttentionConfig, DeltaNetConfig> mixer;
  std::variant<DenseConfig, MoeConfig> ffn;
  bool post_norms = false;  // Each block's output is normed before it is added.

  // Its block of this kind, or null.
  template <class Block>
  Block* block() {
    if constexpr (std::is_constructible_v<decltype(mixer), Block>) {
      return std::get_if<Block>(&mixer);
    } else {
      return std::get_if<Block>(&ffn);
    }
  }
  template <class Block>
  const Block* block() const {
    return const_cast<LayerConfig*>(this)->block<Block>();
  }

  Status check(std::string_view file) const;
  // The mixer and the feed-forward block, each with its norms.
  std::array<BlockSpec, 2> declare(uint64_t layer, uint64_t d_model) const;
};

void fields(auto& io, LayerConfig& c) { io(c.mixer, c.ffn, c.post_norms); }

// The name of a tensor that every layer has.
std::string first_tensor_of(uint64_t layer, Dialect dialect);

}  // namespace plumb

#pragma once

#include "model/blocks/block_spec.h"

namespace plumb {

// Hyper-connections: the residual is several streams. Each block gets a mix of them, and its result
// is added to each with a weight. Every shard has their narrow matrices whole.
struct StreamsConfig {
  // What the streams are merged for.
  enum Use : uint8_t { mixer, ffn, output };
  // Its scratch buffers, in the order in which it declares them.
  enum Scratch : uint8_t { normed, low, gates };
  struct Roles {
    Role norm, down, weights, up, bias, scale;
  };
  static constexpr uint64_t most = 8;
  static constexpr uint64_t most_steps = 128;

  uint64_t count = 0;  // 0 in a model with a plain residual.
  // One of these two is not 0. With a rank, each stream is normed, and each channel gated by a
  // projection through it; their mean needs no further norm. With Sinkhorn steps, each stream has a
  // weight, and after a block they are mixed by a matrix whose rows and columns those steps bring
  // to sum to 1.
  uint64_t rank = 0;
  uint64_t sinkhorn_steps = 0;
  float epsilon = 0;

  bool is_gated() const { return rank != 0; }
  // Those that a token has for a block: one for each stream's part in its input, unless they are
  // gated; one for its result in each; and the matrix, if there is one.
  uint64_t weights() const { return is_gated() ? count : count * (2 + count); }
  static const Roles& roles(Use use);

  Status check(uint64_t d_model, std::string_view file) const;
  void declare(Use use, BlockSpec& block) const;

  bool operator==(const StreamsConfig& other) const = default;
};

void fields(auto& io, StreamsConfig& c) {
  io(zero_up_to(StreamsConfig::most, c.count), zero_up_to(limits::width, c.rank),
     zero_up_to(StreamsConfig::most_steps, c.sinkhorn_steps), Bounded{c.epsilon, 0.F, 1.F});
}

}  // namespace plumb

#pragma once

#include "model/blocks/block_spec.h"

namespace plumb {

enum class Activation : uint8_t { silu, gelu };  // GELU in its tanh form.

// down (activation(gate x) * up x)
struct DenseConfig {
  uint64_t d_ffn = 0;
  Activation activation = Activation::silu;

  static Status check(std::string_view /*file*/) { return {}; }
  void declare(BlockSpec& block) const;
};

// A mixture of such blocks, of which a softmax router picks a few for each token.
struct MoeConfig {
  // Its scratch buffers, in the order in which it declares them.
  enum Scratch : uint8_t { hidden, shared_hidden, shared_weight };

  Experts experts;
  uint64_t d_ffn = 0;  // Of each expert.
  Activation activation = Activation::silu;
  uint64_t d_shared = 0;  // If not 0, every token also goes through a shared expert of this size.

  Status check(std::string_view file) const;
  void declare(BlockSpec& block) const;
};

void fields(auto& io, DenseConfig& c) {
  io(count_up_to(limits::width, c.d_ffn), Bounded{c.activation, {}, Activation::gelu});
}

void fields(auto& io, MoeConfig& c) {
  io(count_up_to(limits::experts, c.experts.count), count_up_to(limits::experts, c.experts.used),
     c.experts.renormalize, count_up_to(limits::width, c.d_ffn),
     Bounded{c.activation, {}, Activation::gelu}, zero_up_to(limits::width, c.d_shared));
}

}  // namespace plumb

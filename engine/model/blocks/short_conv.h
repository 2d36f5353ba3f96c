#pragma once

#include "model/blocks/block_spec.h"

namespace plumb {

// LFM2's gated short convolution: c * conv(b * x), on three projections of the residual.
struct ShortConvConfig {
  // Its scratch buffers, in the order in which it declares them.
  enum Scratch : uint8_t { b, c, x };

  uint64_t conv_kernel = 0;
  bool biases = false;

  Status check(std::string_view file) const;
  void declare(BlockSpec& block) const;
};

void fields(auto& io, ShortConvConfig& c) {
  io(count_up_to(limits::conv_kernel, c.conv_kernel), c.biases);
}

}  // namespace plumb

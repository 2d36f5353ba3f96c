#pragma once

#include <array>

#include "compute/vulkan/ops/scratch.h"

namespace plumb::vulkan {

struct Operand {
  const GpuBuffer& buffer;
  uint64_t first_token = 0;
  Span norm_weight = {};  // If the norm is yet to be applied.
  float norm_epsilon = 0;
};

// The input of some matrix products. It is made once in each form that they take.
class Operands {
 public:
  Operands(Stream& stream, Scratch& scratch, const Input& input, Precision precision)
      : stream_(stream), scratch_(scratch), input_(input), precision_(precision) {}

  InputForm form_for(const GpuMatrix& matrix) const {
    return input_form_of(*matrix.format.type, precision_);
  }
  uint64_t tokens() const { return input_.tokens.size(); }

  Operand as_given() const;
  Operand as(InputForm form);

 private:
  const GpuBuffer& normed();
  const GpuBuffer& quantized(bool is_wide);

  Stream& stream_;
  Scratch& scratch_;
  Input input_;
  Precision precision_;
  std::array<const GpuBuffer*, 3> made_ = {};  // By form.
};

}  // namespace plumb::vulkan

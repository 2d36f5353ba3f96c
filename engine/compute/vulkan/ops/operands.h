#pragma once

#include <map>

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

  // What the matrix takes; or the floats that this is made of, for a shader that rounds them
  // itself.
  Operand prepared(const GpuMatrix& matrix);
  Operand unrounded(const GpuMatrix& matrix);

 private:
  Operand as_given() const;
  Operand normed();
  const GpuBuffer& quantized(const Operand& in, bool is_wide, Scratch::Use use);

  Stream& stream_;
  Scratch& scratch_;
  Input input_;
  Precision precision_;
  std::map<Scratch::Use, const GpuBuffer*> made_;
};

}  // namespace plumb::vulkan

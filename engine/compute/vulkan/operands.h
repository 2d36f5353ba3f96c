#pragma once

#include <array>

#include "compute/vulkan/scratch.h"

namespace plumb::vulkan {

// The input of some matrix products, in the forms that those matrices take: floats, or 8-bit blocks
// of 32 or 256.
class Operands {
 public:
  struct Operand {
    const GpuBuffer* buffer = nullptr;
    uint64_t first_token = 0;
    bool is_quantized = false;
  };

  Operands(Stream& stream, Scratch& scratch, const Input& input, Precision precision)
      : stream_(stream), scratch_(scratch), input_(input), precision_(precision) {}

  // Call it for every matrix before the first product, since those may run side by side.
  Operands& prepare_for(const GpuMatrix& matrix);

  const Operand& of(const GpuMatrix& matrix) const { return forms_[form_of(matrix)]; }
  uint64_t tokens() const { return input_.tokens.size(); }

 private:
  enum Form : uint8_t { floats, blocks, wide_blocks };

  Form form_of(const GpuMatrix& matrix) const;
  Operand as_floats();
  Operand as_blocks(Form form);

  Stream& stream_;
  Scratch& scratch_;
  Input input_;
  Precision precision_;
  std::array<Operand, 3> forms_;
};

}  // namespace plumb::vulkan

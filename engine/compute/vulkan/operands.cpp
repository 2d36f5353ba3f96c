#include "compute/vulkan/operands.h"

#include "compute/vulkan/norms.h"

namespace plumb::vulkan {

Operands::Form Operands::form_of(const GpuMatrix& matrix) const {
  const uint64_t block = input_block_of(*matrix.format.type, precision_);
  if (block == 0) return floats;
  return block == run_columns ? blocks : wide_blocks;
}

Operands& Operands::prepare_for(const GpuMatrix& matrix) {
  const Form form = form_of(matrix);
  if (forms_[form].buffer == nullptr) forms_[form] = form == floats ? as_floats() : as_blocks(form);
  return *this;
}

Operands::Operand Operands::as_floats() {
  const GpuBuffer& x = on_gpu(input_.x);
  if (input_.norm_weight == nullptr) return {&x, input_.tokens.begin};
  const GpuBuffer& normed = scratch_.get(Scratch::Use::normed, x.rows, x.columns);
  rms_norm(stream_, normed, input_, {0, 1});
  return {&normed};
}

Operands::Operand Operands::as_blocks(Form form) {
  constexpr uint64_t words_of_a_run = 12;  // These two are as in quantize.comp.
  constexpr uint64_t runs_in_a_group = 128;
  const GpuBuffer& x = on_gpu(input_.x);
  const uint64_t runs = x.columns / run_columns;
  const bool is_wide = form == wide_blocks;
  const bool is_normed = input_.norm_weight != nullptr;
  const GpuBuffer& out = scratch_.get(is_wide ? Scratch::Use::wide_blocks : Scratch::Use::blocks,
                                      x.rows, words_of_a_run * runs);
  stream_.dispatch({"quantization"}, {Shader::quantize},
                   {is_normed ? on_gpu(*input_.norm_weight).span : x.span, x.span, out.span},
                   {runs, is_wide ? 8U : 1U, input_.tokens.begin, x.stride, out.stride,
                    is_normed ? 1U : 0U, input_.norm_epsilon},
                   {divide_up(runs, runs_in_a_group), tokens(), 1});
  return {&out, 0, true};
}

}  // namespace plumb::vulkan

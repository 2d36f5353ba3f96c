#include "compute/vulkan/ops/operands.h"

#include "compute/vulkan/ops/norms.h"

namespace plumb::vulkan {

Operand Operands::as_given() const {
  return {on_gpu(input_.x), input_.tokens.begin, span_of(input_.norm_weight), input_.norm_epsilon};
}

Operand Operands::as(InputForm form) {
  if (form == InputForm::floats && input_.norm_weight == nullptr) return as_given();
  const GpuBuffer*& made = made_[static_cast<size_t>(form)];
  if (made == nullptr)
    made = form == InputForm::floats ? &normed() : &quantized(form == InputForm::wide_blocks);
  return {*made};
}

const GpuBuffer& Operands::normed() {
  const GpuBuffer& x = on_gpu(input_.x);
  const GpuBuffer& out = scratch_.get(Scratch::Use::normed, x.rows, x.columns);
  rms_norm(stream_, out, input_, {0, 1}, x.columns);
  return out;
}

const GpuBuffer& Operands::quantized(bool is_wide) {
  constexpr uint64_t words_of_a_run = 12;  // These two are as in quantize.comp.
  constexpr uint64_t runs_in_a_group = 128;
  const Operand in = as_given();
  const uint64_t runs = in.buffer.columns / run_columns;
  const GpuBuffer& out = scratch_.get(is_wide ? Scratch::Use::wide_blocks : Scratch::Use::blocks,
                                      in.buffer.rows, words_of_a_run * runs);
  stream_.dispatch({"quantization"}, {Shader::quantize},
                   {in.buffer.first_rows(tokens()), out.span, in.norm_weight},
                   {runs, is_wide ? 1U : 0U, in.first_token, in.buffer.stride, out.stride,
                    in.norm_weight.bytes != 0 ? 1U : 0U, in.norm_epsilon},
                   {divide_up(runs, runs_in_a_group), tokens(), 1});
  return out;
}

}  // namespace plumb::vulkan

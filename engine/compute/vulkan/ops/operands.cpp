#include "compute/vulkan/ops/operands.h"

#include <algorithm>

#include "compute/vulkan/ops/hadamard.h"
#include "compute/vulkan/ops/norms.h"

namespace plumb::vulkan {

Operand Operands::as_given() const {
  return {on_gpu(input_.x), input_.tokens.begin, span_of(input_.norm_weight), input_.norm_epsilon};
}

Operand Operands::normed() {
  if (input_.norm_weight == nullptr) return as_given();
  const GpuBuffer*& made = made_[Scratch::Use::normed];
  if (made == nullptr) {
    const GpuBuffer& x = on_gpu(input_.x);
    made = &scratch_.get(Scratch::Use::normed, x.rows, x.columns);
    rms_norm(stream_, *made, input_, {0, 1}, x.columns);
  }
  return {*made};
}

// All matrices that share an input have the same transform, if any.
Operand Operands::unrounded(const GpuMatrix& matrix) {
  if (matrix.transform == nullptr) return as_given();
  const GpuBuffer*& made = made_[Scratch::Use::transformed];
  if (made == nullptr) {
    const Operand in = normed();
    made = &scratch_.get(Scratch::Use::transformed, in.buffer.rows, in.buffer.columns);
    hadamard(stream_, *matrix.transform, *made, in.buffer,
             {in.first_token, in.first_token + tokens()});
  }
  return {*made};
}

Operand Operands::prepared(const GpuMatrix& matrix) {
  using enum Scratch::Use;
  const InputForm form = form_for(matrix);
  const bool is_folded = matrix.transform != nullptr;
  if (form == InputForm::floats) return is_folded ? unrounded(matrix) : this->normed();
  const bool is_wide = form == InputForm::wide_blocks;
  Scratch::Use use = is_wide ? wide_blocks : blocks;
  if (is_folded) use = is_wide ? transformed_wide_blocks : transformed_blocks;
  const GpuBuffer*& made = made_[use];
  if (made == nullptr) made = &quantized(unrounded(matrix), is_wide, use);
  return {*made};
}

const GpuBuffer& Operands::quantized(const Operand& in, bool is_wide, Scratch::Use use) {
  constexpr uint64_t words_of_a_run = 12;  // These two are as in quantize.comp.
  constexpr uint64_t runs_in_a_group = 128;
  // With a row for each head and token, there are more than one axis of a dispatch may have.
  constexpr uint64_t most_rows = 1 << 15;
  const uint64_t runs = in.buffer.columns / run_columns;
  const GpuBuffer& out = scratch_.get(use, in.buffer.rows, words_of_a_run * runs);
  stream_.dispatch({"quantization"}, {Shader::quantize},
                   {in.buffer.first_rows(tokens()), out.span, in.norm_weight},
                   {runs, is_wide ? 1U : 0U, in.first_token, in.buffer.stride, out.stride,
                    in.norm_weight.bytes != 0 ? 1U : 0U, in.norm_epsilon, tokens()},
                   {divide_up(runs, runs_in_a_group), std::min(tokens(), most_rows),
                    divide_up(tokens(), most_rows)});
  return out;
}

}  // namespace plumb::vulkan

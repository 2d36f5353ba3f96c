#include "model/blocks/block_spec.h"

namespace plumb {

TensorSpec& BlockSpec::matrix(Role role, Names names, uint64_t columns, uint64_t rows,
                              RowSplit split) {
  return tensors.emplace_back(TensorSpec{
      {layer, role}, TensorKind::matrix, columns, rows, split, {names.gguf}, {names.hugging_face}});
}

TensorSpec& BlockSpec::to_residual(Role role, Names names, uint64_t columns) {
  return matrix(role, names, columns, d_model, RowSplit::blocks(d_model));
}

TensorSpec& BlockSpec::bias(bool required) {
  TensorSpec spec = tensors.back();
  spec.key.part = Part::bias;
  spec.kind = TensorKind::bias;
  spec.columns = 1;
  spec.required = required;
  return tensors.emplace_back(spec);
}

TensorSpec& BlockSpec::norm(Role role, Names names, uint64_t size) {
  return whole(TensorKind::norm, role, names, size, 1);
}

TensorSpec& BlockSpec::whole(TensorKind kind, Role role, Names names, uint64_t columns,
                             uint64_t rows) {
  TensorSpec& spec = matrix(role, names, columns, rows, RowSplit::whole(rows));
  spec.kind = kind;
  return spec;
}

void BlockSpec::convolution(Role role, Names names, uint64_t taps, uint64_t channels,
                            uint64_t dilation) {
  whole(TensorKind::filter, role, names, taps, channels).dilation = dilation;
  states.push_back(RowSplit::whole((taps - 1) * dilation * channels));
}

}  // namespace plumb

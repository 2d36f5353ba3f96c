#include "model/blocks/short_conv.h"

namespace plumb {

Status ShortConvConfig::check(std::string_view file) const {
  if (conv_kernel <= limits::conv_kernel) return {};
  return failure(Code::limit_exceeded, "the convolution is longer than the limit",
                 {{"file", file}, {"conv_kernel", conv_kernel}});
}

void ShortConvConfig::declare(BlockSpec& block) const {
  const uint64_t width = block.d_model;
  for (const Role role : {Role::in_b, Role::in_c, Role::in_x}) {
    block.matrix(role, {"shortconv.in_proj.weight", "conv.in_proj.weight"}, width, width,
                 RowSplit::wide_blocks(width));
    if (biases) block.bias(true);
    block.scratch.push_back({width});
  }
  block.convolution(Role::x_filter, {"shortconv.conv.weight", "conv.conv.weight"}, conv_kernel,
                    width);
  if (biases) block.bias(true);
  block.to_residual(Role::out_projection, {"shortconv.out_proj.weight", "conv.out_proj.weight"},
                    width);
  if (biases) block.bias(true);
  block.gathered = {{width}};
}

}  // namespace plumb

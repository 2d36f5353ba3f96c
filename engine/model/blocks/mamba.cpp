#include "model/blocks/mamba.h"

namespace plumb {

Status MambaConfig::check(std::string_view file) const {
  const Evidence evidence = {{"file", file},   {"groups", groups},
                             {"heads", heads}, {"state_size", state_size},
                             {"width", width}, {"conv_kernel", conv_kernel}};
  if (std::max(group_width(), width) > limits::width || conv_kernel > limits::conv_kernel ||
      std::max(state_size, head_size()) > limits::state_size) {
    return failure(Code::limit_exceeded, "the recurrent heads are larger than the limit", evidence);
  }
  if (heads % groups != 0) {
    return failure(Code::bad_metadata,
                   "the recurrent head count is not a multiple of the group count", evidence);
  }
  if (width % heads != 0) {
    return failure(Code::bad_metadata,
                   "the recurrent inner size is not a multiple of the head count", evidence);
  }
  return {};
}

void MambaConfig::declare(BlockSpec& block) const {
  using enum Role;
  const auto projection = [&](Role role, uint64_t rows, RowSplit split) {
    block.matrix(role, {"ssm_in.weight", "mamba.in_proj.weight"}, block.d_model, rows, split);
    block.bias();
    block.scratch.push_back({rows});
  };
  projection(in_z, width, head_split());
  projection(in_x, width, head_split());
  projection(in_b, group_width(), group_split());
  projection(in_c, group_width(), group_split());
  projection(in_step, heads, RowSplit::heads(heads, 1));

  for (const Role role : {x_filter, b_filter, c_filter}) {
    block.convolution(role, {"ssm_conv1d.weight", "mamba.conv1d.weight"}, conv_kernel,
                      role == x_filter ? width : group_width());
    if (conv_bias) block.bias(true);
  }
  block.whole(TensorKind::per_head, decay_bias, {"ssm_dt.bias", "mamba.dt_bias"}, 1, heads);
  TensorSpec& rate =
      block.whole(TensorKind::per_head, decay_rate, {"ssm_a", "mamba.A_log"}, 1, heads);
  rate.hugging_face.values = Storage::Values::log_of_negated;
  rate.gguf.last_axis = heads;
  block.whole(TensorKind::per_head, skip, {"ssm_d", "mamba.D"}, 1, heads).gguf.last_axis = heads;
  block.norm(group_norm, {"ssm_norm.weight", "mamba.norm.weight"}, width).gguf.last_axis = groups;
  block.to_residual(out_projection, {"ssm_out.weight", "mamba.out_proj.weight"}, width);
  block.bias();

  block.states.push_back(RowSplit::heads(heads, floats_per_state()));
  block.scratch.push_back({width});  // The heads' outputs.
  block.gathered = {{width}};
}

}  // namespace plumb

#include "model/blocks/delta_net.h"

#include <algorithm>

namespace plumb {

Status DeltaNetConfig::check(std::string_view file) const {
  const Evidence evidence = {
      {"file", file},         {"key_heads", key_heads},     {"value_heads", value_heads},
      {"key_size", key_size}, {"value_width", value_width}, {"conv_kernel", conv_kernel}};
  if (std::max(key_width(), value_width) > limits::width || conv_kernel > limits::conv_kernel ||
      std::max(key_size, value_size()) > limits::state_size) {
    return failure(Code::limit_exceeded, "the recurrent heads are larger than the limit", evidence);
  }
  if (value_heads % key_heads != 0) {
    return failure(Code::bad_metadata,
                   "the recurrent value head count is not a multiple of the key head count",
                   evidence);
  }
  if (value_width % value_heads != 0) {
    return failure(Code::bad_metadata,
                   "the recurrent inner size is not a multiple of the value head count", evidence);
  }
  return {};
}

void DeltaNetConfig::declare(BlockSpec& block) const {
  using enum Role;
  const auto projection = [&](Role role, BlockSpec::Names names, uint64_t rows) {
    block.matrix(role, names, block.d_model, rows, by_key_heads(rows));
    block.scratch.push_back({rows});
  };
  const BlockSpec::Names qkv = {"attn_qkv.weight", "linear_attn.in_proj_qkv.weight"};
  projection(delta_query, qkv, key_width());
  projection(delta_key, qkv, key_width());
  projection(delta_value, qkv, value_width);
  projection(delta_gate, {"attn_gate.weight", "linear_attn.in_proj_z.weight"}, value_width);
  projection(delta_beta, {"ssm_beta.weight", "linear_attn.in_proj_b.weight"}, value_heads);
  projection(delta_alpha, {"ssm_alpha.weight", "linear_attn.in_proj_a.weight"}, value_heads);

  const BlockSpec::Names filter = {"ssm_conv1d.weight", "linear_attn.conv1d.weight"};
  block.convolution(query_filter, filter, conv_kernel, key_width());
  block.convolution(key_filter, filter, conv_kernel, key_width());
  block.convolution(value_filter, filter, conv_kernel, value_width);

  block.whole(TensorKind::per_head, decay_rate, {"ssm_a", "linear_attn.A_log"}, 1, value_heads)
      .hugging_face.values = Storage::Values::log_of_negated;
  block.whole(TensorKind::per_head, decay_bias, {"ssm_dt.bias", "linear_attn.dt_bias"}, 1,
              value_heads);
  block.norm(delta_norm, {"ssm_norm.weight", "linear_attn.norm.weight"}, value_size());
  TensorSpec& out = block.to_residual(
      delta_output, {"ssm_out.weight", "linear_attn.out_proj.weight"}, value_width);
  if (tiled_output) out.hugging_face.columns = {values_per_key(), key_heads, value_size()};

  block.states.push_back(RowSplit::heads(key_heads, values_per_key() * floats_per_state()));
  block.scratch.push_back({value_width});  // The heads' outputs.
  block.gathered = {{value_width}};
}

}  // namespace plumb

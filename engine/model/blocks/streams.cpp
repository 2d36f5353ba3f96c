#include "model/blocks/streams.h"

namespace plumb {
namespace {

void declare_gated_streams(const StreamsConfig& streams, StreamsConfig::Use use, BlockSpec& block) {
  constexpr BlockSpec::Names all_names[][4] = {
      {{"hc_attn_norm.weight", "attn_hyper_connection.hc_norm.weight"},
       {"hc_attn_down.weight", "attn_hyper_connection.input_mix_weight_down.weight"},
       {"hc_attn_up.weight", "attn_hyper_connection.input_mix_weight_up.weight"},
       {"hc_attn_inject.weight", "attn_hyper_connection.block_inject_weight.weight"}},
      {{"hc_ffn_norm.weight", "mlp_hyper_connection.hc_norm.weight"},
       {"hc_ffn_down.weight", "mlp_hyper_connection.input_mix_weight_down.weight"},
       {"hc_ffn_up.weight", "mlp_hyper_connection.input_mix_weight_up.weight"},
       {"hc_ffn_inject.weight", "mlp_hyper_connection.block_inject_weight.weight"}},
      {{"output_hc_norm.weight", "model.hyper_connection_mixer.hc_norm.weight"},
       {"output_hc_down.weight", "model.hyper_connection_mixer.input_mix_weight_down.weight"},
       {"output_hc_up.weight", "model.hyper_connection_mixer.input_mix_weight_up.weight"},
       {}}};
  const auto& [norm, down, up, inject] = all_names[use];
  const StreamsConfig::Roles& roles = StreamsConfig::roles(use);
  const uint64_t width = streams.count * block.d_model;
  block.norm(roles.norm, norm, width);
  block.whole(TensorKind::matrix, roles.down, down, width, streams.rank);
  if (use != StreamsConfig::output)
    block.whole(TensorKind::matrix, roles.weights, inject, width, streams.count);
  block.whole(TensorKind::matrix, roles.up, up, streams.rank, width);
  block.scratch = {{width}, {streams.rank}, {width}};
}

void declare_sinkhorn_streams(const StreamsConfig& streams, StreamsConfig::Use use,
                              BlockSpec& block) {
  constexpr BlockSpec::Names all_names[][3] = {{{"hc_attn_fn.weight", "hc_attn_fn"},
                                                {"hc_attn_base.weight", "hc_attn_base"},
                                                {"hc_attn_scale.weight", "hc_attn_scale"}},
                                               {{"hc_ffn_fn.weight", "hc_ffn_fn"},
                                                {"hc_ffn_base.weight", "hc_ffn_base"},
                                                {"hc_ffn_scale.weight", "hc_ffn_scale"}},
                                               {{"output_hc_fn.weight", "model.hc_head_fn"},
                                                {"output_hc_base.weight", "model.hc_head_base"},
                                                {"output_hc_scale.weight", "model.hc_head_scale"}}};
  const auto& [projection, bias, scale] = all_names[use];
  const StreamsConfig::Roles& roles = StreamsConfig::roles(use);
  const bool only_merges = use == StreamsConfig::output;
  const uint64_t weights = only_merges ? streams.count : streams.weights();
  const uint64_t width = streams.count * block.d_model;
  block.whole(TensorKind::router, roles.weights, projection, width, weights);
  block.whole(TensorKind::per_head, roles.bias, bias, 1, weights);
  block.whole(TensorKind::per_head, roles.scale, scale, 1, only_merges ? 1 : 3);
  block.scratch = {{width}};
}

}  // namespace

const StreamsConfig::Roles& StreamsConfig::roles(Use use) {
  using enum Role;
  static constexpr Roles all[] = {{mixer_streams_norm, mixer_streams_down, mixer_streams_weights,
                                   mixer_streams_up, mixer_streams_bias, mixer_streams_scale},
                                  {ffn_streams_norm, ffn_streams_down, ffn_streams_weights,
                                   ffn_streams_up, ffn_streams_bias, ffn_streams_scale},
                                  {output_streams_norm, output_streams_down, output_streams_weights,
                                   output_streams_up, output_streams_bias, output_streams_scale}};
  return all[use];
}

Status StreamsConfig::check(uint64_t d_model, std::string_view file) const {
  const Evidence evidence = {{"file", file}, {"streams", count}, {"width", d_model}};
  if (count > most || count * d_model > limits::width || rank > limits::width)
    return failure(Code::limit_exceeded, "the residual streams are beyond the limit", evidence);
  if (int{is_gated()} + int{sinkhorn_steps != 0} != int{count != 0})
    return failure(Code::bad_metadata, "the residual streams do not have one way to be mixed",
                   evidence);
  return {};
}

void StreamsConfig::declare(Use use, BlockSpec& block) const {
  if (is_gated()) declare_gated_streams(*this, use, block);
  if (sinkhorn_steps != 0) declare_sinkhorn_streams(*this, use, block);
}

}  // namespace plumb

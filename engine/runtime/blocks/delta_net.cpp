#include "runtime/blocks/step.h"

namespace plumb {

// q, k, v = silu(conv(W norm(x))); S = a S + beta (v - a S k) k^T; x += W (norm(S q) * silu(z))
Status forward(const DeltaNetConfig& delta, Step& s) {
  Buffer& q = s.scratch(DeltaNetConfig::queries);
  Buffer& k = s.scratch(DeltaNetConfig::keys);
  Buffer& v = s.scratch(DeltaNetConfig::values);
  Buffer& z = s.scratch(DeltaNetConfig::gates);
  Buffer& beta = s.scratch(DeltaNetConfig::betas);
  Buffer& alpha = s.scratch(DeltaNetConfig::alphas);
  Buffer& out = s.scratch(DeltaNetConfig::outputs);
  const Range key_heads = s.share.of_mixer().heads_of(delta.by_key_heads(delta.key_width()));
  const Range key_columns = key_heads.scaled(delta.key_size);
  const Range value_columns = s.share.of_mixer().rows_of(delta.by_key_heads(delta.value_width));

  const Projection projections[] = {
      {q, s.matrix(Role::delta_query)},   {k, s.matrix(Role::delta_key)},
      {v, s.matrix(Role::delta_value)},   {z, s.matrix(Role::delta_gate)},
      {beta, s.matrix(Role::delta_beta)}, {alpha, s.matrix(Role::delta_alpha)}};
  s.device.project(projections, s.normed());
  const Convolution convolutions[] = {
      s.convolution(q, key_columns, Role::query_filter, DeltaNetConfig::query_history),
      s.convolution(k, key_columns, Role::key_filter, DeltaNetConfig::key_history),
      s.convolution(v, value_columns, Role::value_filter, DeltaNetConfig::value_history)};
  s.device.convolve(convolutions, s.batch.recurrent);
  TRY(s.tap(TapPoint::delta_conv,
            {{q, delta.key_width()}, {k, delta.key_width()}, {v, delta.value_width}}));
  s.device.delta_rule(out,
                      {delta, key_heads, q, k, v, z, beta, alpha, s.table(Role::decay_rate),
                       s.table(Role::decay_bias), s.table(Role::delta_norm), s.config.norm_epsilon,
                       *s.memory->states[DeltaNetConfig::matrices]},
                      s.batch.recurrent);
  s.drop_unwanted({&out});
  if (s.tokens() == 0) return {};

  // In tiled order, a shard's heads lie in one range of each tile.
  const uint64_t tiles = delta.tiled_output ? delta.values_per_key() : 1;
  TRY(s.gather_heads(out, delta.by_key_heads(delta.value_width / tiles), Role::delta_output,
                     tiles));
  TRY(s.tap(TapPoint::attention, {{out, delta.value_width, delta.output_order()}}));
  return s.add_projection(Role::delta_output, out);
}

}  // namespace plumb

#include "runtime/blocks/step.h"

namespace plumb {

// x, B, C = silu(conv(W norm(x))); x += W norm(scan(x, B, C) * silu(z))
Status forward(const MambaConfig& mamba, Step& s) {
  Buffer& z = s.scratch(MambaConfig::z);
  Buffer& x = s.scratch(MambaConfig::x);
  Buffer& b = s.scratch(MambaConfig::b);
  Buffer& c = s.scratch(MambaConfig::c);
  Buffer& steps = s.scratch(MambaConfig::steps);
  Buffer& out = s.scratch(MambaConfig::outputs);
  const RowSplit split = mamba.head_split();
  const Range columns = s.share.of_mixer().rows_of(split);
  const Range group_columns = s.share.of_mixer().rows_of(mamba.group_split());

  const Projection projections[] = {{z, s.matrix(Role::in_z)},
                                    {x, s.matrix(Role::in_x)},
                                    {b, s.matrix(Role::in_b)},
                                    {c, s.matrix(Role::in_c)},
                                    {steps, s.matrix(Role::in_step)}};
  s.device.project(projections, s.normed());
  const Convolution convolutions[] = {
      s.convolution(x, columns, Role::x_filter, MambaConfig::x_history),
      s.convolution(b, group_columns, Role::b_filter, MambaConfig::b_history),
      s.convolution(c, group_columns, Role::c_filter, MambaConfig::c_history)};
  s.device.convolve(convolutions, s.batch.recurrent);
  s.device.selective_scan(
      out,
      {mamba, s.share.of_mixer().heads_of(split), x, b, c, steps, s.table(Role::decay_rate),
       s.table(Role::decay_bias), s.table(Role::skip), *s.memory->states[MambaConfig::matrices]},
      s.batch.recurrent);
  s.device.combine(out, columns, Combination::times_silu, {z}, s.tokens());
  s.drop_unwanted({&out});
  if (s.tokens() == 0) return {};

  // A group may lie on several shards, so each norms all of them.
  TRY(s.gather_heads(out, split, std::nullopt));
  TRY(s.tap(TapPoint::scan, out, mamba.width));
  s.device.norm_heads(out, {0, mamba.groups}, mamba.width / mamba.groups,
                      &s.table(Role::group_norm), s.config.norm_epsilon, s.tokens());
  TRY(s.tap(TapPoint::attention, out, mamba.width));
  return s.add_projection(Role::out_projection, out);
}

}  // namespace plumb

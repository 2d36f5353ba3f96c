#include "runtime/blocks/step.h"

namespace plumb {

// b, c, x = W norm(x); x += W (c * conv(b * x))
Status forward(const ShortConvConfig& /*conv*/, Step& s) {
  Buffer& b = s.scratch(ShortConvConfig::b);
  Buffer& c = s.scratch(ShortConvConfig::c);
  Buffer& x = s.scratch(ShortConvConfig::x);
  const RowSplit split = RowSplit::wide_blocks(s.config.d_model);
  const Range columns = s.share.of_mixer().rows_of(split);

  const Projection projections[] = {
      {b, s.matrix(Role::in_b)}, {c, s.matrix(Role::in_c)}, {x, s.matrix(Role::in_x)}};
  s.device.project(projections, s.normed());
  s.device.combine(x, columns, Combination::multiply, {b}, s.tokens());
  Convolution convolution = s.convolution(x, columns, Role::x_filter, 0);
  convolution.has_silu = false;
  s.device.convolve({&convolution, 1}, s.batch.recurrent);
  s.device.combine(x, columns, Combination::multiply, {c}, s.tokens());
  s.drop_unwanted({&x});
  if (s.tokens() == 0) return {};

  TRY(s.gather_heads(x, split, Role::out_projection));
  TRY(s.tap(TapPoint::attention, x, s.config.d_model));
  return s.add_projection(Role::out_projection, x);
}

}  // namespace plumb

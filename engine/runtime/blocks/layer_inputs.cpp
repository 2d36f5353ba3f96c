#include <cmath>

#include "runtime/blocks/step.h"

namespace plumb {

// inputs = (norm(W x / sqrt(d_model)) + sqrt(size) table[id]) / sqrt(2), normed layer by layer.
Status make_layer_inputs(const LayerWeights& outer, const Step& s) {
  Buffer& inputs = *s.pass.layer_inputs;
  Buffer& looked_up = *s.pass.looked_up;
  const uint64_t size = s.config.layers.front().input_size;
  const uint64_t width = s.config.layer_input_width();
  const auto root = [](uint64_t value) { return std::sqrt(static_cast<float>(value)); };

  s.device.look_up(looked_up, outer.matrix(Role::layer_input_table), s.batch.ids, root(size));
  TRY(s.exchange.gather_embeddings(looked_up, width, s.batch.ids));
  const Projection projection[] = {{inputs, outer.matrix(Role::layer_input_projection)}};
  s.device.project(projection, {s.x(), {0, s.tokens()}});
  TRY(s.exchange.gather(inputs, s.tokens(), RowSplit::blocks(width)));
  // A factor before a norm is the same as a larger epsilon.
  s.device.norm_heads(inputs, {0, s.config.layers.size()}, size,
                      &outer.table(Role::layer_input_norm),
                      s.config.norm_epsilon * static_cast<float>(s.config.d_model), s.tokens());
  s.device.combine(inputs, {0, width}, Combination::add, {looked_up}, s.tokens());
  s.device.combine(inputs, {0, width}, Combination::copy, {inputs, 1 / root(2)}, s.tokens());
  return {};
}

// x += norm(W (gelu(gate x) * input))
void add_layer_input(uint64_t size, const Step& s) {
  const Range all{0, s.tokens()};
  const Projection gate[] = {{s.scratch(0), s.matrix(Role::input_gate)}};
  s.device.project(gate, {s.x(), all});
  s.device.combine(s.scratch(0), {0, size}, Combination::gelu_times,
                   {.buffer = *s.pass.layer_inputs, .column_offset = s.layer * size}, s.tokens());
  const Projection projection[] = {{*s.pass.projected, s.matrix(Role::input_projection)}};
  s.device.project(projection, {s.scratch(0), all});
  s.device.add_normed(s.x(), s.post_normed(*s.pass.projected, s.table(Role::post_input_norm)));
}

}  // namespace plumb

#include "runtime/blocks/step.h"

namespace plumb {

void Step::drop_unwanted(std::initializer_list<Buffer*> buffers, bool still_rotates) {
  if (!drops_tokens()) return;
  const auto keep = [&](std::initializer_list<Buffer*> some) {
    for (Buffer* buffer : some) {
      if (buffer != nullptr) device.keep_tokens(*buffer, batch.wanted);
    }
  };
  keep({&x(), pass.layer_inputs.get(), pass.streams.get(), pass.stream_weights.get()});
  keep(buffers);
  if (still_rotates || layer + 1 != config.layers.size())
    keep({pass.angles.get(), pass.sliding_angles.get(), pass.query_scales.get()});
  go_on_with_wanted();
}

void Step::go_on_with_wanted() {
  for (const uint32_t token : batch.wanted) wanted_positions.push_back(batch.positions[token]);
  positions = wanted_positions;
}

void Step::norm_apart(Role role) const {
  if (config.layers[layer].layer_norms) {
    device.layer_norm(*pass.normed, {x(), {0, tokens()}, norm, config.norm_epsilon},
                      *weights->table_biases.at(role));
    return;
  }
  device.combine(*pass.normed, {0, config.d_model}, Combination::copy, {x()}, tokens());
  device.norm_heads(*pass.normed, {0, 1}, config.d_model, norm, config.norm_epsilon, tokens());
}

const MatrixClamps* Step::clamps_of(Role role) const {
  const auto& all = config.layers[layer].clamps;
  const auto found = all.find(role);
  return found != all.end() ? &found->second : nullptr;
}

void Step::project_clamped(Buffer& out, Role role) const {
  const MatrixClamps& clamps = config.layers[layer].clamps.at(role);
  device.clamp(*pass.projected, *pass.normed, clamps.input, tokens());
  const Projection projection[] = {{out, matrix(role)}};
  device.project(projection, {*pass.projected, {0, tokens()}});
  device.clamp(out, out, clamps.output, tokens());
}

Status Step::gather_heads(Buffer& results, const RowSplit& split, std::optional<Role> next,
                          uint64_t tiles) const {
  if (share.replicates(Replication::mixer)) return {};
  return exchange.gather(results, tokens(), split, next ? device.input_block(matrix(*next)) : 0,
                         tiles);
}

Status Step::share_residual() {
  has_own_columns_only = true;
  return defers_residual ? Status() : complete_residual();
}

Status Step::complete_residual(uint64_t block) {
  rounded_input.reset();
  if (!has_own_columns_only || tokens() == 0) return {};
  const RowSplit split = config.residual_split();
  if (block != 0 && exchange.keeps_whole(split, block)) {
    rounded_input.emplace(TRY(exchange.gather_normed(normed(), split, block, *pass.projected)));
    return {};
  }
  has_own_columns_only = false;
  return exchange.gather(x(), tokens(), split);
}

Status Step::add_projection(Role role, const Buffer& input, bool is_first) {
  const Range all{0, tokens()};
  const RowSplit split = config.residual_split();
  const bool is_whole = share.replicates(replicated_with(role));
  const auto gather = [&] { return is_whole ? Status() : share_residual(); };
  if (is_first && !adds_to_x()) {
    const Projection projection[] = {{x(), matrix(role)}};
    device.project(projection, {input, all});
    return gather();
  }
  if (post_norm == nullptr && config.residual_scale == 1) {
    device.project_add(x(), matrix(role), {input, all});
    return gather();
  }
  const Projection projection[] = {{*pass.projected, matrix(role)}};
  device.project(projection, {input, all});
  if (post_norm == nullptr) {
    device.combine(x(), share.of(role).rows_of(split), Combination::add,
                   {*pass.projected, config.residual_scale}, tokens());
    return gather();
  }
  if (const MatrixClamps* clamps = clamps_of(role))
    device.clamp(*pass.projected, *pass.projected, clamps->output, tokens());
  // A post-norm needs the whole product on every shard.
  if (!is_whole) TRY(exchange.gather(*pass.projected, tokens(), split));
  device.add_normed(x(), post_normed(*pass.projected, *post_norm));
  return {};
}

Status Step::tap(TapPoint point, std::initializer_list<Columns> parts) const {
  if (!hook || positions.empty()) return {};
  uint64_t width = 0;
  for (const Columns& part : parts) width += part.count;
  std::vector<float> values(tokens() * width);
  std::vector<float> stored;
  const auto for_each_value = [&](const Columns& part, uint64_t first, const auto& visit) {
    const bool moves = !part.order.is_none();
    for (uint64_t token = 0; token < tokens(); ++token) {
      float* shown = &values[token * width + first];
      float* own = &stored[token * part.count];
      for (uint64_t i = 0; i < part.count; ++i)
        visit(shown[i], own[moves ? part.order.place(i) : i]);
    }
  };
  uint64_t first = 0;
  for (const Columns& part : parts) {
    stored.resize(tokens() * part.count);
    TRY(device.read(part.buffer, {0, tokens()}, {0, part.count}, stored));
    for_each_value(part, first, [](float& shown, float own) { shown = own; });
    first += part.count;
  }
  TRY(hook({point, is_in_layer(point) ? layer : 0, positions, width, values}));
  first = 0;
  for (const Columns& part : parts) {
    stored.resize(tokens() * part.count);
    for_each_value(part, first, [](float shown, float& own) { own = shown; });
    device.write(part.buffer, {0, tokens()}, {0, part.count}, stored);
    first += part.count;
  }
  return {};
}

// The norm is fused into the matrix products, so it is computed again for the tap.
Status Step::tap_norm(TapPoint point) const {
  if (!hook || positions.empty()) return {};
  if (norm == nullptr) return tap(point, x(), config.d_model);
  device.write(*pass.projected, {0, tokens()}, {0, config.d_model},
               std::vector<float>(tokens() * config.d_model));
  device.add_normed(*pass.projected, normed());
  return tap(point, *pass.projected, config.d_model);
}

}  // namespace plumb

#include "runtime/blocks/step.h"

namespace plumb {

bool Step::drop_unwanted(std::initializer_list<Buffer*> buffers) {
  if (!drops_tokens()) return false;
  device.keep_tokens(x(), batch.wanted);
  for (Buffer* buffer : buffers) {
    if (buffer != nullptr) device.keep_tokens(*buffer, batch.wanted);
  }
  for (const uint32_t token : batch.wanted) wanted_positions.push_back(batch.positions[token]);
  positions = wanted_positions;
  return true;
}

// With a post-norm, every shard needs the whole product.
Status Step::add_projection(Role role, const Buffer& input) const {
  const Range all{0, tokens()};
  if (post_norm == nullptr) {
    device.project_add(x(), matrix(role), {input, all});
    return exchange.gather(x(), tokens(), config.residual_split());
  }
  const Projection projection[] = {{*pass.projected, matrix(role)}};
  device.project(projection, {input, all});
  TRY(exchange.gather(*pass.projected, tokens(), config.residual_split()));
  device.add_normed(x(), {*pass.projected, all, post_norm, config.norm_epsilon});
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
  device.write(*pass.projected, {0, tokens()}, {0, config.d_model},
               std::vector<float>(tokens() * config.d_model));
  device.add_normed(*pass.projected, normed());
  return tap(point, *pass.projected, config.d_model);
}

}  // namespace plumb

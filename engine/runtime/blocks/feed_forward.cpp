#include <algorithm>

#include "runtime/blocks/step.h"

namespace plumb {
namespace {

uint64_t common_input_block(const Device& device, std::span<const Expert> experts) {
  const uint64_t block = device.input_block(*experts.front().down);
  const auto agrees = [&](const Expert& expert) {
    return device.input_block(*expert.down) == block;
  };
  return std::ranges::all_of(experts, agrees) ? block : 0;
}

// hidden = activation(gate norm(x)) * up norm(x) * sigmoid(router norm(x))
Status run_shared_glu(const MoeConfig& mixture, const Step& s) {
  Buffer& hidden = s.scratch(MoeConfig::shared_hidden);
  Buffer& weight = s.scratch(MoeConfig::shared_weight);
  const RowSplit split = RowSplit::wide_blocks(mixture.d_shared);
  const Projection router[] = {{weight, s.matrix(Role::shared_router)}};
  s.device.project(router, s.normed());
  s.device.glu(hidden, s.matrix(Role::shared_gate), s.matrix(Role::shared_up), s.normed(),
               mixture.activation);
  s.device.sigmoid_gate(hidden, s.share.rows_of(split), weight, s.tokens());
  return s.exchange.gather(hidden, s.tokens(), split,
                           s.device.input_block(s.matrix(Role::shared_down)));
}

}  // namespace

// x += down (activation(gate norm(x)) * up norm(x))
Status forward(const DenseConfig& dense, Step& s) {
  Buffer& hidden = s.scratch(0);
  s.device.glu(hidden, s.matrix(Role::gate), s.matrix(Role::up), s.normed(), dense.activation);
  TRY(s.exchange.gather(hidden, s.tokens(), RowSplit::wide_blocks(dense.d_ffn),
                        s.device.input_block(s.matrix(Role::down))));
  TRY(s.tap(TapPoint::ffn_hidden, hidden, dense.d_ffn));
  return s.add_projection(Role::down, hidden);
}

// The same for each expert that the router picks, times its weight. Every shard runs the router.
Status forward(const MoeConfig& mixture, Step& s) {
  Buffer& hidden = s.scratch(MoeConfig::hidden);
  Routes& routes = *s.memory->routes;
  const std::span<const Expert> experts = s.weights->experts;
  s.device.route(routes, s.matrix(Role::router), s.normed());
  s.device.expert_glu(hidden, experts, routes, s.normed(), mixture.activation);
  TRY(s.exchange.gather(hidden, s.tokens() * mixture.experts.used,
                        RowSplit::wide_blocks(mixture.d_ffn),
                        common_input_block(s.device, experts)));
  if (mixture.d_shared != 0) TRY(run_shared_glu(mixture, s));
  s.device.expert_project_add(s.x(), experts, routes, hidden);
  if (mixture.d_shared != 0)
    return s.add_projection(Role::shared_down, s.scratch(MoeConfig::shared_hidden));
  return s.exchange.gather(s.x(), s.tokens(), s.config.residual_split());
}

}  // namespace plumb

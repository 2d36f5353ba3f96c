#include <fmt/core.h>

#include <algorithm>
#include <cmath>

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

// Where the routed experts run, with the residual and its norm there.
struct ExpertSide {
  Device& device;
  Buffer& x;
  Input normed;
};

// With --cpu-moe, the residual comes down from the GPU once a layer, and goes up once.
Result<ExpertSide> hand_to_experts(const Step& s) {
  HostExperts* host = s.pass.host_experts.get();
  if (host == nullptr) return ExpertSide{s.device, s.x(), s.normed()};
  const Range tokens{0, s.tokens()};
  const Range columns{0, s.config.d_model};
  host->staging.resize(tokens.size() * columns.size());
  TRY(s.device.read(s.x(), tokens, columns, host->staging));
  host->device.write(*host->x, tokens, columns, host->staging);
  return ExpertSide{host->device,
                    *host->x,
                    {*host->x, tokens, s.weights->expert_norm.get(), s.config.norm_epsilon}};
}

Status take_back_from_experts(const Step& s) {
  HostExperts* host = s.pass.host_experts.get();
  if (host == nullptr) return {};
  const Range tokens{0, s.tokens()};
  const Range columns{0, s.config.d_model};
  TRY(host->device.read(*host->x, tokens, columns, host->staging));
  // Or the GPU's next operation would be blamed.
  if (!std::ranges::all_of(host->staging, [](float value) { return std::isfinite(value); })) {
    return failure(Code::non_finite_activation,
                   fmt::format("cpu: experts gave NaN or infinity in layer {}", s.layer),
                   {{"device", "cpu"}, {"layer", s.layer}, {"op", "experts"}});
  }
  s.device.write(s.x(), tokens, columns, host->staging);
  return {};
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
  const bool has_shared = mixture.d_shared != 0;
  const auto [device, x, normed] = TRY(hand_to_experts(s));
  device.route(routes, s.matrix(Role::router), normed);
  device.expert_glu(hidden, experts, routes, normed, mixture.activation);
  TRY(s.exchange.gather_on(device, hidden, s.tokens() * mixture.experts.used,
                           RowSplit::wide_blocks(mixture.d_ffn),
                           common_input_block(device, experts)));
  if (has_shared) TRY(run_shared_glu(mixture, s));
  device.expert_project_add(x, experts, routes, hidden);
  if (!has_shared) TRY(s.exchange.gather_on(device, x, s.tokens(), s.config.residual_split()));
  TRY(take_back_from_experts(s));
  if (!has_shared) return {};
  return s.add_projection(Role::shared_down, s.scratch(MoeConfig::shared_hidden));
}

}  // namespace plumb

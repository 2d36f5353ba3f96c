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
  const RowSplit split = RowSplit::wide_blocks(mixture.d_shared);
  s.device.glu(hidden, find_weights(s.weights->matrices, Role::shared_gate),
               s.matrix(Role::shared_up), s.normed(), mixture.gating());
  if (mixture.shared_gate) {
    const Projection router[] = {
        {s.scratch(MoeConfig::shared_weight), s.matrix(Role::shared_router)}};
    s.device.project(router, s.normed());
    s.device.combine(hidden, s.share.rows_of(split), Combination::times_sigmoid, {router[0].out},
                     s.tokens());
  }
  return s.exchange.gather(hidden, s.tokens(), split,
                           s.device.input_block(s.matrix(Role::shared_down)));
}

// Where the routed experts run, with the residual and its norm there.
struct ExpertSide {
  Device& device;
  Buffer& x;
  Input normed;

  Input normed_by(const Buffer* own) const {
    return {x, normed.tokens, own != nullptr ? own : normed.norm_weight, normed.norm_epsilon};
  }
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

Status take_back_from_experts(Buffer& result, const Step& s) {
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
  s.device.write(result, tokens, columns, host->staging);
  return {};
}

// How often the table names each expert for each token.
const Buffer& assign_experts(const Experts& experts, Device& device, const Step& s) {
  std::vector<float> counts(s.tokens() * experts.count);
  for (size_t token = 0; token < s.tokens(); ++token) {
    for (const uint32_t expert :
         std::span(s.weights->expert_ids).subspan(s.id_of(token) * experts.used, experts.used))
      ++counts[token * experts.count + expert];
  }
  Buffer& assigned = s.scratch(MoeConfig::assigned);
  device.write(assigned, {0, s.tokens()}, {0, experts.count}, counts);
  return assigned;
}

// hidden = activation(gate input) * up input, for each expert that the router picks.
Status run_routed_glu(const MoeConfig& mixture, const ExpertSide& side, const Step& s) {
  const auto table = [&](Role role) { return find_weights(s.weights->tables, role); };
  Router router{s.matrix(Role::router), mixture.routing,
                mixture.choice_bias ? table(Role::choice_bias) : nullptr,
                table(Role::expert_scales)};
  if (mixture.hashed_tokens != 0)
    router.assigned = &assign_experts(mixture.experts, side.device, s);
  router.routing.weight_scale *= s.config.residual_scale;
  side.device.route(*s.memory->routes, router, side.normed_by(table(Role::router_norm)));
  if (mixture.d_latent != 0) {
    const Projection down[] = {{s.scratch(MoeConfig::latent), s.matrix(Role::latent_down)}};
    side.device.project(down, side.normed);
    TRY(s.exchange.gather_on(side.device, down[0].out, s.tokens(),
                             RowSplit::blocks(mixture.d_latent)));
  }
  Buffer& hidden = s.scratch(MoeConfig::hidden);
  side.device.expert_glu(hidden, s.weights->experts, *s.memory->routes,
                         mixture.d_latent != 0
                             ? Input{s.scratch(MoeConfig::latent), {0, s.tokens()}}
                             : side.normed_by(table(Role::expert_norm)),
                         mixture.gating());
  return s.exchange.gather_on(side.device, hidden, s.tokens() * mixture.experts.used,
                              RowSplit::wide_blocks(mixture.d_ffn),
                              common_input_block(side.device, s.weights->experts));
}

void project_routed(Buffer& out, bool adds, const ExpertSide& side, const Step& s) {
  side.device.expert_project(out, s.weights->experts, *s.memory->routes,
                             s.scratch(MoeConfig::hidden), adds);
}

// x += the routed experts' results, in this shard's columns.
Status add_routed(const MoeConfig& mixture, const ExpertSide& side, const Step& s) {
  if (mixture.d_latent == 0) {
    project_routed(side.x, s.adds_to_x(), side, s);
    return {};
  }
  Buffer& latent = s.scratch(MoeConfig::latent);
  project_routed(latent, false, side, s);
  TRY(s.exchange.gather_on(side.device, latent, s.tokens(), RowSplit::blocks(mixture.d_latent)));
  side.device.project_add(side.x, s.matrix(Role::latent_up), {latent, {0, s.tokens()}});
  return {};
}

// x += norm(norm(shared) + norm(routed))
Status add_separately_normed(const ExpertSide& side, const Step& s) {
  const RowSplit split = s.config.residual_split();
  Buffer& routed = s.scratch(MoeConfig::routed);
  Buffer& on_their_device = s.pass.host_experts ? side.x : routed;
  project_routed(on_their_device, false, side, s);
  TRY(s.exchange.gather_on(side.device, on_their_device, s.tokens(), split));
  TRY(take_back_from_experts(routed, s));

  Buffer& sum = *s.pass.projected;
  const Projection down[] = {{sum, s.matrix(Role::shared_down)}};
  s.device.project(down, {s.scratch(MoeConfig::shared_hidden), {0, s.tokens()}});
  TRY(s.exchange.gather(sum, s.tokens(), split));
  s.device.norm_heads(sum, {0, 1}, s.config.d_model, &s.table(Role::post_shared_norm),
                      s.config.norm_epsilon, s.tokens());
  s.device.add_normed(sum, s.post_normed(routed, s.table(Role::post_routed_norm)));
  s.device.add_normed(s.x(), s.post_normed(sum, *s.post_norm));
  return {};
}

// As in Gemma 4's tower, which has GELU.
void run_clamped_glu(uint64_t d_ffn, const MatrixClamps& of_down, const Step& s) {
  Buffer& hidden = s.scratch(0);
  Buffer& ups = s.scratch(1);
  s.project_clamped(hidden, Role::gate);
  s.project_clamped(ups, Role::up);
  s.device.combine(hidden, {0, d_ffn}, Combination::gelu_times, {ups}, s.tokens());
  s.device.clamp(hidden, hidden, of_down.input, s.tokens());
}

}  // namespace

// x += down (activation(gate norm(x)) * up norm(x))
Status forward(const DenseConfig& dense, Step& s) {
  Buffer& hidden = s.scratch(0);
  if (const MatrixClamps* clamps = s.clamps_of(Role::down)) {
    run_clamped_glu(dense.d_ffn, *clamps, s);
  } else {
    s.device.glu(hidden, find_weights(s.weights->matrices, Role::gate), s.matrix(Role::up),
                 s.normed(), {dense.activation});
  }
  TRY(s.exchange.gather(hidden, s.tokens(), RowSplit::wide_blocks(dense.d_ffn),
                        s.device.input_block(s.matrix(Role::down))));
  TRY(s.tap(TapPoint::ffn_hidden, hidden, dense.d_ffn));
  return s.add_projection(Role::down, hidden);
}

// The same for each expert that the router picks, times its weight. Every shard runs the router.
Status forward(const MoeConfig& mixture, Step& s) {
  const bool has_shared = mixture.d_shared != 0;
  const ExpertSide side = TRY(hand_to_experts(s));
  TRY(run_routed_glu(mixture, side, s));
  if (has_shared) TRY(run_shared_glu(mixture, s));
  if (mixture.separate_norms) return add_separately_normed(side, s);
  TRY(add_routed(mixture, side, s));
  if (!has_shared && !s.pass.host_experts) return s.share_residual();
  if (!has_shared)
    TRY(s.exchange.gather_on(side.device, side.x, s.tokens(), s.config.residual_split()));
  TRY(take_back_from_experts(s.x(), s));
  if (!has_shared) return {};
  return s.add_projection(Role::shared_down, s.scratch(MoeConfig::shared_hidden), false);
}

}  // namespace plumb

#include <fmt/core.h>

#include "compute/selftest/test_list.h"

namespace plumb::selftest {
namespace {

Floats try_experts(Device& device, uint64_t tokens, const TensorType& type,
                   const MoeConfig& config) {
  const Experts& mixture = config.experts;
  const uint64_t width = round_up(64, type.block_elements);
  std::vector<Expert> experts(mixture.count);
  uint64_t seed = 100;
  for (const auto role : {&Expert::gate, &Expert::up, &Expert::down}) {
    if (role == &Expert::gate && !is_gated(config.activation)) continue;
    for (Expert& expert : experts) {
      const Range rows{role == &Expert::down ? 32U : 0U, width};
      expert.*role = TRY(seeded_matrix(device, type, rows, width, seed += 3, config.biases));
    }
  }
  const auto router =
      TRY(seeded_matrix(device, tensor_type(TypeId::f32), {0, mixture.count}, width, 22, false));
  const auto routes = TRY(device.make_routes(tokens, mixture));
  const auto x = TRY(seeded_buffer(device, tokens, width, 25));
  const auto hidden = TRY(device.make_buffer(tokens * mixture.used, width));
  const Input input{*x, {0, tokens}};
  const auto bias = TRY(seeded_buffer(device, 1, mixture.count, 52));
  const auto scales = TRY(seeded_buffer(device, 1, mixture.count, 53));
  // Some tokens name an expert twice.
  std::vector<float> counts(tokens * mixture.count);
  for (uint64_t i = 0; i < tokens * mixture.used; ++i)
    ++counts[i / mixture.used * mixture.count + i * (i + 1) / 2 % mixture.count];
  const auto assigned = TRY(device.make_buffer(tokens, mixture.count));
  device.write(*assigned, {0, tokens}, {0, mixture.count}, counts);
  device.route(*routes,
               {*router, config.routing, config.choice_bias ? bias.get() : nullptr,
                config.separate_norms ? scales.get() : nullptr,
                config.hashed_tokens != 0 ? assigned.get() : nullptr},
               input);
  device.expert_glu(*hidden, experts, *routes, input,
                    {config.activation, config.gate_limit != 0 ? 0.5F : 0});
  device.expert_project(*x, experts, *routes, *hidden,
                        !config.separate_norms && config.d_latent == 0);
  return read_out(device, *x, tokens, width);
}

}  // namespace

void add_expert_tests(const SelfTestScope& scope, const TensorType& type, OperationTests& list) {
  const bool is_first = &type == scope.types.front();
  for (const MoeConfig& mixture : scope.mixtures) {
    std::string variant = fmt::format("{}-of-{}", mixture.experts.used, mixture.experts.count);
    if (mixture.routing.scoring == Scoring::sigmoid) variant += "/sigmoid";
    if (mixture.routing.scoring == Scoring::root_softplus) variant += "/root-softplus";
    if (mixture.hashed_tokens != 0) variant += "/hashed";
    if (mixture.routing.groups != 1) variant += "/grouped";
    if (mixture.separate_norms) variant += "/scaled";
    if (mixture.activation != Activation::silu)
      variant += "/" + activation_name(mixture.activation);
    if (!is_first) variant += fmt::format("/{}", type.name);
    list.add("experts", variant, try_experts, std::cref(type), mixture).has_quantized_matrix =
        type.quantized();
    if (!is_first) break;
  }
}

}  // namespace plumb::selftest

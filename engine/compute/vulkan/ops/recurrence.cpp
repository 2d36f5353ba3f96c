#include "compute/vulkan/ops/recurrence.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/vulkan/ops/norms.h"

namespace plumb::vulkan {
namespace {

enum class GateKind : uint8_t { sigmoid, one_sigmoid, silu };  // As in gate.comp.

// out = gate(gates) * x, with `out` as wide as `x`.
void gate(Stream& stream, GateKind kind, const GpuBuffer& out, const GpuBuffer& x,
          const GpuBuffer& gates, Range columns, uint64_t tokens, Transposition order = {}) {
  stream.dispatch({"gate"}, {Shader::gate},
                  {gates.first_rows(tokens), x.first_rows(tokens), out.span},
                  {static_cast<uint64_t>(kind), columns.begin, columns.size(), x.stride,
                   gates.stride, order.outer, order.inner, order.piece},
                  {divide_up(columns.size(), group_threads), tokens, 1});
}

// Calls `work(tokens, from, to)` with where the state is before and after, in words. A run is cut
// so that no shader loops for long: drivers reset a busy GPU, and lavapipe ends long loops early.
template <class Work>
void for_each_part(std::span<const StateRun> runs, const GpuBuffer& states,
                   uint64_t turns_for_a_token, const Work& work) {
  const uint64_t step = std::max<uint64_t>(1, 32'768 / turns_for_a_token);
  for (const StateRun& run : runs) {
    const uint64_t to = run.to * states.stride;
    uint64_t from = run.from ? *run.from * states.stride : UINT32_MAX;
    for (uint64_t first = run.tokens.begin; first < run.tokens.end; first += step, from = to) {
      work(Range{first, std::min(first + step, run.tokens.end)}, from, to);
    }
  }
}

}  // namespace

void sigmoid_gate(Stream& stream, const GpuBuffer& x, Range columns, const GpuBuffer& gates,
                  uint64_t tokens) {
  const GateKind kind = gates.columns == 1 ? GateKind::one_sigmoid : GateKind::sigmoid;
  gate(stream, kind, x, x, gates, columns, tokens);
}

void convolve(Stream& stream, std::span<const Convolution> convolutions,
              std::span<const StateRun> runs) {
  for (const Convolution& each : convolutions) {
    const GpuBuffer& x = on_gpu(each.x);
    const GpuBuffer& history = on_gpu(each.history);
    const uint64_t kept_inputs = history.columns / x.columns;
    for_each_part(runs, history, kept_inputs + 16, [&](Range tokens, uint64_t from, uint64_t to) {
      stream.dispatch(
          {"convolution"}, {Shader::convolve},
          {on_gpu(each.filter).span, x.first_rows(tokens.size()), history.first_rows(1)},
          {each.channels.begin, each.channels.size(), x.columns, x.stride, kept_inputs,
           tokens.begin, tokens.size(), from, to},
          {divide_up(each.channels.size(), group_threads), 1, 1});
    });
  }
}

void delta_rule(Stream& stream, Scratch& scratch, const Forms& forms, const GpuBuffer& out,
                const DeltaRule& rule, std::span<const StateRun> runs) {
  if (runs.empty()) return;
  const DeltaNetConfig& config = rule.config;
  const Range heads = rule.key_heads.scaled(config.values_per_key());
  const uint64_t key_width = config.key_width();
  const uint64_t tokens = runs.back().tokens.end;
  const GpuBuffer& steps =
      scratch.get(Scratch::Use::delta_steps, out.rows, 2 * (key_width + config.value_heads));
  const GpuBuffer& ungated = scratch.get(Scratch::Use::delta_outputs, out.rows, out.columns);

  stream.writing_disjointly([&] {
    const float query_scale = 1 / std::sqrt(static_cast<float>(config.key_size));
    l2_norm(stream, steps, 0, on_gpu(rule.queries), rule.key_heads, config.key_size, query_scale,
            tokens);
    l2_norm(stream, steps, key_width, on_gpu(rule.keys), rule.key_heads, config.key_size, 1,
            tokens);
    stream.dispatch(
        {"delta rule"}, {Shader::delta_gates},
        {on_gpu(rule.beta).first_rows(tokens), on_gpu(rule.alpha).first_rows(tokens),
         on_gpu(rule.decay_rate).span, on_gpu(rule.decay_bias).span, steps.span},
        {heads.begin, heads.size(), on_gpu(rule.beta).stride, steps.stride, 2 * key_width},
        {divide_up(heads.size(), group_threads), tokens, 1});
  });
  const GpuBuffer& states = on_gpu(rule.states);
  // Unrolled whole, the loops keep the state in registers.
  const auto key_size = static_cast<uint32_t>(config.key_size);
  const uint32_t depth =
      forms.fma == Fma::native && key_size <= 128 ? key_size : std::gcd(key_size, 2U);
  for_each_part(runs, states, 2 * config.key_size + 4, [&](Range own, uint64_t from, uint64_t to) {
    stream.dispatch({"delta rule"}, {Shader::delta_rule, {key_size, depth}},
                    {steps.first_rows(own.size()), on_gpu(rule.values).first_rows(own.size()),
                     states.first_rows(1), ungated.span},
                    {heads.begin, config.values_per_key(), key_width, config.value_size(),
                     steps.stride, out.stride, own.begin, own.size(), from, to},
                    {divide_up(config.value_size(), DeltaNetConfig::state_tile), heads.size(), 1});
  });
  rms_norm(stream, ungated, {ungated, {0, tokens}, &rule.norm_weight, rule.norm_epsilon}, heads);
  gate(stream, GateKind::silu, out, ungated, on_gpu(rule.gates), heads.scaled(config.value_size()),
       tokens, config.output_order());
}

}  // namespace plumb::vulkan

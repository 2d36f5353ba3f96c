#include "compute/vulkan/ops/recurrence.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/vulkan/ops/elementwise.h"
#include "compute/vulkan/ops/norms.h"

namespace plumb::vulkan {
namespace {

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

// What the shader of the delta rule works on. For each token, `steps` has the queries, the keys,
// and each value head's decay and beta.
struct StateUpdate {
  Range heads;
  uint64_t heads_per_key;
  uint64_t key_size;
  uint64_t key_width;
  uint64_t value_size;
  const GpuBuffer& steps;
};

// Without `betas`, as for Mamba-2.
void write_gates(Stream& stream, const StateUpdate& update, const Buffer* betas,
                 const Buffer& alphas, const Buffer& rates, const Buffer& biases, uint64_t tokens) {
  stream.dispatch({"delta rule"}, {Shader::delta_gates},
                  {on_gpu(betas != nullptr ? *betas : alphas).first_rows(tokens),
                   on_gpu(alphas).first_rows(tokens), on_gpu(rates).span, on_gpu(biases).span,
                   update.steps.span},
                  {update.heads.begin, update.heads.size(), on_gpu(alphas).stride,
                   update.steps.stride, 2 * update.key_width, betas != nullptr ? 1U : 0U},
                  {divide_up(update.heads.size(), group_threads), tokens, 1});
}

// With `skips`, as for Mamba-2.
void update_states(Stream& stream, const Forms& forms, const GpuBuffer& out,
                   const StateUpdate& update, const GpuBuffer& values, const GpuBuffer& states,
                   const Buffer* skips, std::span<const StateRun> runs) {
  // Unrolled whole, the loops keep the state in registers.
  const auto key_size = static_cast<uint32_t>(update.key_size);
  const uint32_t depth =
      forms.fma == Fma::native && key_size <= 128 ? key_size : std::gcd(key_size, 2U);
  for_each_part(runs, states, 2 * update.key_size + 4, [&](Range own, uint64_t from, uint64_t to) {
    stream.dispatch({"delta rule"},
                    {Shader::delta_rule, {key_size, depth, skips == nullptr ? 1U : 0U}},
                    {update.steps.first_rows(own.size()), values.first_rows(own.size()),
                     states.first_rows(1), out.span, span_of(skips)},
                    {update.heads.begin, update.heads_per_key, update.key_width, update.value_size,
                     update.steps.stride, out.stride, own.begin, own.size(), from, to},
                    {divide_up(update.value_size, state_tile), update.heads.size(), 1});
  });
}

}  // namespace

void convolve(Stream& stream, std::span<const Convolution> convolutions,
              std::span<const StateRun> runs) {
  for (const Convolution& each : convolutions) {
    const GpuBuffer& x = on_gpu(each.x);
    const GpuBuffer& history = on_gpu(each.history);
    const uint64_t kept_inputs = history.columns / x.columns;
    for_each_part(runs, history, kept_inputs + 16, [&](Range tokens, uint64_t from, uint64_t to) {
      stream.dispatch({"convolution"}, {Shader::convolve},
                      {on_gpu(each.filter).span, x.first_rows(tokens.size()), history.first_rows(1),
                       span_of(each.bias)},
                      {each.channels.begin, each.channels.size(), x.columns, x.stride, kept_inputs,
                       tokens.begin, tokens.size(), from, to, each.bias != nullptr ? 1U : 0U,
                       each.has_silu ? 1U : 0U},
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
  const StateUpdate update{heads,     config.values_per_key(), config.key_size,
                           key_width, config.value_size(),     steps};

  stream.writing_disjointly([&] {
    const float query_scale = 1 / std::sqrt(static_cast<float>(config.key_size));
    l2_norm(stream, steps, 0, on_gpu(rule.queries), rule.key_heads, config.key_size, query_scale,
            tokens);
    l2_norm(stream, steps, key_width, on_gpu(rule.keys), rule.key_heads, config.key_size, 1,
            tokens);
    write_gates(stream, update, &rule.beta, rule.alpha, rule.decay_rate, rule.decay_bias, tokens);
  });
  update_states(stream, forms, ungated, update, on_gpu(rule.values), on_gpu(rule.states), nullptr,
                runs);
  rms_norm(stream, ungated, {ungated, {0, tokens}, &rule.norm_weight, rule.norm_epsilon}, heads,
           config.value_size());
  combine(stream, out, ungated, heads.scaled(config.value_size()),
          config.sigmoid_gate ? Combination::times_sigmoid : Combination::times_silu, {rule.gates},
          tokens, config.output_order());
}

void selective_scan(Stream& stream, Scratch& scratch, const Forms& forms, const GpuBuffer& out,
                    const SelectiveScan& scan, std::span<const StateRun> runs) {
  if (runs.empty()) return;
  const MambaConfig& config = scan.config;
  const uint64_t width = config.group_width();
  const uint64_t tokens = runs.back().tokens.end;
  const GpuBuffer& steps =
      scratch.get(Scratch::Use::delta_steps, out.rows, 2 * (width + config.heads));
  const StateUpdate update{scan.heads, config.heads_per_group(), config.state_size,
                           width,      config.head_size(),       steps};
  stream.writing_disjointly([&] {
    for (const auto& [buffer, first] : {std::pair(&scan.c, uint64_t{0}), {&scan.b, width}}) {
      copy_heads(stream, HeadLayout::in_rows(steps, {first}, {}),
                 HeadLayout::in_rows(on_gpu(*buffer), {}, {}), 1, width, tokens, true);
    }
    write_gates(stream, update, nullptr, scan.steps, scan.decay_rate, scan.step_bias, tokens);
  });
  update_states(stream, forms, out, update, on_gpu(scan.x), on_gpu(scan.states), &scan.skip, runs);
}

void pool_keys(Stream& stream, const GpuBuffer& out, const Pooling& pooling,
               std::span<const StateRun> runs, Span positions) {
  const PoolConfig& config = pooling.config;
  const GpuBuffer& keys = on_gpu(pooling.keys);
  const GpuBuffer gates = pooling.gates != nullptr ? on_gpu(*pooling.gates) : GpuBuffer();
  const GpuBuffer& states = on_gpu(pooling.states);
  for_each_part(runs, states, 4 * 16, [&](Range tokens, uint64_t from, uint64_t to) {
    stream.dispatch({"pooling"}, {Shader::pool_keys},
                    {positions, keys.first_rows(tokens.size()), gates.first_rows(tokens.size()),
                     span_of(pooling.position_bias), states.first_rows(1), out.span},
                    {config.block, config.size, config.width(), pooling.gates != nullptr ? 1U : 0U,
                     keys.stride, out.stride, tokens.begin, tokens.size(), from, to},
                    {divide_up(config.size, group_threads), 1, 1});
  });
}

}  // namespace plumb::vulkan

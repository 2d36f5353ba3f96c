#include "compute/cpu/recurrence.h"

#include <algorithm>
#include <utility>

#include "compute/cpu/constants.h"
#include "compute/cpu/definitions.h"
#include "compute/cpu/norms.h"

namespace plumb::cpu {
namespace {

static_assert(delta_tile == state_tile);

constexpr size_t task_channels = 512;
// Their queries and keys share the first-level cache with a tile of the state.
constexpr size_t delta_task_tokens = 12;

// x / |x| * scale
void l2_norm(const KernelSet& kernels, std::span<const float> x, float scale, float* out) {
  const float factor = scale / std::sqrt(sum_of_squares(kernels, x) + l2_norm_epsilon);
  for (size_t i = 0; i < x.size(); ++i) out[i] = x[i] * factor;
  floor_all(kernels, {out, x.size()});
}

// One column of a pool's state. It is empty if the total is 0.
struct RunningMean {
  float largest = 0;
  float total = 0;
  float sum = 0;

  void add(const Pooling& pooling, size_t token, size_t phase, size_t column) {
    using definition::merged;
    using definition::softmax_weight;
    float gate = 0;
    if (pooling.gates != nullptr) {
      const float bias =
          host(*pooling.position_bias).row(0)[phase * pooling.config.width() + column];
      gate = definition::floored(host(*pooling.gates).row(token)[column] + bias);
    }
    const float peak = total == 0 ? gate : std::max(largest, gate);
    const float kept = total == 0 ? 0 : softmax_weight(largest, peak, 1);
    const float weight = softmax_weight(gate, peak, 1);
    *this = {peak, merged(total, kept, 1, weight),
             merged(sum, kept, host(pooling.keys).row(token)[column], weight)};
  }
};

void pool_channel(HostBuffer& out, const Pooling& pooling, size_t channel, const StateRun& run,
                  std::span<const uint32_t> positions) {
  const PoolConfig& config = pooling.config;
  HostBuffer& states = host(pooling.states);
  const auto load = [&](size_t column) {
    if (!run.from) return RunningMean();
    const float* from = states.row(*run.from) + 3 * column;
    return RunningMean{from[0], from[1], from[2]};
  };
  const auto save = [&](size_t column, const RunningMean& mean) {
    std::ranges::copy(std::array{mean.largest, mean.total, mean.sum},
                      states.row(run.to) + 3 * column);
  };
  const size_t own_column = config.width() - config.size + channel;
  RunningMean own = load(own_column);
  RunningMean next = config.overlaps ? load(channel) : RunningMean();
  for (size_t token = run.tokens.begin; token < run.tokens.end; ++token) {
    const size_t phase = positions[token] % config.block;
    own.add(pooling, token, phase, own_column);
    if (config.overlaps) next.add(pooling, token, phase, channel);
    if (phase + 1 != config.block) continue;
    out.row(token)[channel] = own.sum / own.total;
    own = std::exchange(next, {});
  }
  save(own_column, own);
  if (config.overlaps) save(channel, next);
}

}  // namespace

Status Recurrence::reserve_for(uint64_t key_size, uint64_t value_size) {
  const uint64_t padded = round_up(value_size, delta_tile);
  return scratch_.reserve(pool_.threads(),
                          sizeof(float) * (padded + delta_task_tokens * (padded + 2 * key_size)));
}

void Recurrence::convolve(std::span<const Convolution> convolutions,
                          std::span<const StateRun> runs) {
  const auto tasks_of = [](const Convolution& each) {
    return divide_up(each.channels.size(), task_channels);
  };
  size_t tasks = 0;
  for (const Convolution& each : convolutions) tasks += tasks_of(each);
  pool_.run(tasks, [&](size_t task, size_t) {
    const Convolution* own = convolutions.data();
    for (; task >= tasks_of(*own); ++own) task -= tasks_of(*own);
    const uint64_t first = own->channels.begin + task * task_channels;
    const Range channels{first, std::min<uint64_t>(first + task_channels, own->channels.end)};
    for (const StateRun& run : runs) convolve_channels(*own, channels, run);
  });
}

void Recurrence::convolve_channels(const Convolution& convolution, Range channels,
                                   const StateRun& run) const {
  HostBuffer& x = host(convolution.x);
  HostBuffer& history = host(convolution.history);
  const HostBuffer& filter = host(convolution.filter);
  const size_t kept_inputs = history.columns() / x.columns();
  for (size_t input = 0; input < kept_inputs && run.from != run.to; ++input) {
    const size_t first = input * x.columns() + channels.begin;
    if (run.from) {
      std::copy_n(history.row(*run.from) + first, channels.size(), history.row(run.to) + first);
    } else {
      std::fill_n(history.row(run.to) + first, channels.size(), 0.F);
    }
  }
  const size_t in_vectors = channels.size() - channels.size() % 16;
  for (size_t token = run.tokens.begin; token < run.tokens.end; ++token) {
    const auto task_for = [&](size_t first, size_t count) {
      return ConvolutionTask{
          x.row(token) + first,
          count,
          kept_inputs + 1,
          filter.row(0) + first,
          filter.stride(),
          history.row(run.to) + first,
          x.columns(),
          convolution.bias != nullptr ? host(*convolution.bias).row(0) + first : nullptr,
          convolution.has_silu};
    };
    kernels_.convolve(task_for(channels.begin, in_vectors));
    definition::convolve(task_for(channels.begin + in_vectors, channels.size() - in_vectors));
  }
}

template <class Advance>
void Recurrence::for_each_step(Range heads, HostBuffer& states, size_t floats_per_state,
                               std::span<const StateRun> runs, const Advance& advance) {
  pool_.run(heads.size(), [&](size_t task, size_t thread) {
    for (const StateRun& run : runs) {
      float* to = states.row(run.to) + task * floats_per_state;
      const float* from = run.from ? states.row(*run.from) + task * floats_per_state : to;
      if (!run.from) std::fill_n(to, floats_per_state, 0.F);
      for (uint64_t first = run.tokens.begin; first < run.tokens.end; first += delta_task_tokens) {
        const Range tokens{first, std::min<uint64_t>(first + delta_task_tokens, run.tokens.end)};
        advance(HeadStep{static_cast<size_t>(heads.begin + task), tokens, std::exchange(from, to),
                         to, scratch_.part<float>(thread)});
      }
    }
  });
}

void Recurrence::delta_rule(HostBuffer& out, const DeltaRule& rule,
                            std::span<const StateRun> runs) {
  for_each_step(rule.key_heads.scaled(rule.config.values_per_key()), host(rule.states),
                rule.config.floats_per_state(), runs,
                [&](const HeadStep& step) { advance_head(out, rule, step); });
}

void Recurrence::selective_scan(HostBuffer& out, const SelectiveScan& scan,
                                std::span<const StateRun> runs) {
  for_each_step(scan.heads, host(scan.states), scan.config.floats_per_state(), runs,
                [&](const HeadStep& step) { advance_head(out, scan, step); });
}

void Recurrence::pool_keys(HostBuffer& out, const Pooling& pooling, std::span<const StateRun> runs,
                           std::span<const uint32_t> positions) {
  constexpr size_t channels = 16;  // A cache line of each row.
  const size_t size = pooling.config.size;
  pool_.run(divide_up(size, channels), [&](size_t task, size_t) {
    for (size_t channel = task * channels; channel < std::min(size, (task + 1) * channels);
         ++channel) {
      for (const StateRun& run : runs) pool_channel(out, pooling, channel, run, positions);
    }
  });
}

// The delta rule without its correction: B is the key, C the query, and the step is beta.
void Recurrence::advance_head(HostBuffer& out, const SelectiveScan& scan,
                              const HeadStep& step) const {
  const auto [head, tokens, from, to, values] = step;
  const size_t state_size = scan.config.state_size;
  const size_t size = scan.config.head_size();
  const size_t padded = round_up(size, delta_tile);
  float* queries = values + delta_task_tokens * padded;
  float* keys = queries + delta_task_tokens * state_size;
  std::array<float, delta_task_tokens> decays{};
  std::array<float, delta_task_tokens> steps{};
  const size_t group_column = head / scan.config.heads_per_group() * state_size;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const size_t token = tokens.begin + i;
    std::copy_n(host(scan.c).row(token) + group_column, state_size, queries + i * state_size);
    std::copy_n(host(scan.b).row(token) + group_column, state_size, keys + i * state_size);
    std::fill(std::copy_n(host(scan.x).row(token) + head * size, size, values + i * padded),
              values + (i + 1) * padded, 0.F);
    const float raw = host(scan.steps).row(token)[head] + host(scan.step_bias).row(0)[head];
    steps[i] = definition::softplus(raw);
    decays[i] = definition::decay(host(scan.decay_rate).row(0)[head], raw);
  }
  const size_t count = tokens.size();
  floor_all(kernels_, {queries, count * state_size});
  floor_all(kernels_, {keys, count * state_size});
  kernels_.delta_rule({from, to, state_size, padded, count, queries, keys, decays.data(),
                       steps.data(), values, false});

  const float skip = host(scan.skip).row(0)[head];
  for (size_t i = 0; i < count; ++i) {
    const float* x = host(scan.x).row(tokens.begin + i) + head * size;
    float* result = out.row(tokens.begin + i) + head * size;
    for (size_t j = 0; j < size; ++j) result[j] = values[i * padded + j] + skip * x[j];
  }
}

void Recurrence::advance_head(HostBuffer& out, const DeltaRule& rule, const HeadStep& step) const {
  const size_t head = step.head;
  const Range tokens = step.tokens;
  const size_t key_size = rule.config.key_size;
  const size_t size = rule.config.value_size();
  const size_t padded = round_up(size, delta_tile);
  float* gates = step.scratch;
  float* values = gates + padded;
  float* queries = values + delta_task_tokens * padded;
  float* keys = queries + delta_task_tokens * key_size;
  std::array<float, delta_task_tokens> decays{};
  std::array<float, delta_task_tokens> betas{};
  const auto copy_padded = [&](const Buffer& buffer, size_t token, float* into) {
    std::fill(std::copy_n(host(buffer).row(token) + head * size, size, into), into + padded, 0.F);
  };

  const size_t key_column = head / rule.config.values_per_key() * key_size;
  const float query_scale = 1 / std::sqrt(static_cast<float>(key_size));
  for (size_t i = 0; i < tokens.size(); ++i) {
    const size_t token = tokens.begin + i;
    l2_norm(kernels_, {host(rule.queries).row(token) + key_column, key_size}, query_scale,
            queries + i * key_size);
    l2_norm(kernels_, {host(rule.keys).row(token) + key_column, key_size}, 1, keys + i * key_size);
    copy_padded(rule.values, token, values + i * padded);
    betas[i] = definition::sigmoid_gate(host(rule.beta).row(token)[head], 1);
    decays[i] =
        definition::decay(host(rule.decay_rate).row(0)[head],
                          host(rule.alpha).row(token)[head] + host(rule.decay_bias).row(0)[head]);
  }
  kernels_.delta_rule({step.from, step.to, key_size, padded, tokens.size(), queries, keys,
                       decays.data(), betas.data(), values});

  const float* weights = host(rule.norm_weight).row(0);
  const size_t column = rule.config.output_order().place(head * size);
  for (size_t token = tokens.begin; token < tokens.end; ++token, values += padded) {
    norm_in_place(kernels_, {values, size}, weights, rule.norm_epsilon);
    copy_padded(rule.gates, token, gates);
    (rule.config.sigmoid_gate ? kernels_.sigmoid_gate : kernels_.swiglu)(gates, values, padded,
                                                                         values);
    std::copy_n(values, size, host(out).row(token) + column);
  }
}

}  // namespace plumb::cpu

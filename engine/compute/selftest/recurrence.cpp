#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "compute/selftest/test_list.h"

namespace plumb::selftest {
namespace {

// A sequence starts in a row that is not clean and leaves a snapshot. The tested tokens then go on
// in place, so their results also show whether the state was right.
constexpr uint64_t earlier_tokens = 5;
constexpr StateRun earlier_runs[] = {{{0, 2}, std::nullopt, 0}, {{2, earlier_tokens}, 0, 1}};

Floats try_convolve(Device& device, uint64_t tokens, uint64_t taps) {
  constexpr uint64_t columns = 155;
  const auto filter = TRY(seeded_buffer(device, taps, columns, 28));
  const auto history = TRY(seeded_buffer(device, 2, (taps - 1) * columns, 29));
  const auto earlier = TRY(seeded_buffer(device, earlier_tokens, columns, 30));
  const auto x = TRY(seeded_buffer(device, tokens, columns, 31));
  const Convolution first[] = {{*earlier, some_rows, *filter, *history}};
  device.convolve(first, earlier_runs);
  const Convolution second[] = {{*x, {3, 60}, *filter, *history},
                                {*x, {60, 150}, *filter, *history, filter.get(), taps % 2 == 0}};
  const StateRun runs[] = {{{0, tokens}, 1, 1}};
  device.convolve(second, runs);
  return read_out(device, *x, tokens, columns);
}

// On a shard that has all key heads but the first.
Floats try_delta_rule(Device& device, uint64_t tokens, const DeltaNetConfig& config) {
  TRY(device.prepare(config));
  const Range key_heads{1, config.key_heads};
  const uint64_t rows = std::max(tokens, earlier_tokens);
  const auto queries = TRY(seeded_buffer(device, rows, config.key_width(), 32));
  const auto keys = TRY(seeded_buffer(device, rows, config.key_width(), 33));
  const auto values = TRY(seeded_buffer(device, rows, config.value_width, 34));
  const auto gates = TRY(seeded_buffer(device, rows, config.value_width, 35));
  const auto beta = TRY(seeded_buffer(device, rows, config.value_heads, 36));
  const auto alpha = TRY(seeded_buffer(device, rows, config.value_heads, 37));
  const auto bias = TRY(seeded_buffer(device, 1, config.value_heads, 38));
  const auto weight = TRY(seeded_buffer(device, 1, config.value_size(), 39));
  const auto states = TRY(seeded_buffer(
      device, 2, key_heads.size() * config.values_per_key() * config.floats_per_state(), 40));
  const auto rates = TRY(device.make_buffer(1, config.value_heads));
  std::vector<float> negative = seeded_floats(config.value_heads, 41);
  for (float& rate : negative) rate = (rate - 1.25F) / 4;
  // The last of several heads forgets at once on some tokens: its decay is then below the least.
  if (key_heads.size() * config.values_per_key() > 1) negative.back() = -60;
  device.write(*rates, {0, 1}, {0, config.value_heads}, negative);
  const auto out = TRY(device.make_buffer(rows, config.value_width));
  const DeltaRule rule{config, key_heads, *queries, *keys,   *values,      *gates, *beta,
                       *alpha, *rates,    *bias,    *weight, test_epsilon, *states};
  device.delta_rule(*out, rule, earlier_runs);
  const StateRun runs[] = {{{0, tokens}, 1, 1}};
  device.delta_rule(*out, rule, runs);
  return read_out(device, *out, tokens, config.value_width);
}

// On a shard that has all heads but the first.
Floats try_selective_scan(Device& device, uint64_t tokens, const MambaConfig& config) {
  TRY(device.prepare(config));
  const Range heads{1, config.heads};
  const uint64_t rows = std::max(tokens, earlier_tokens);
  const auto x = TRY(seeded_buffer(device, rows, config.width, 57));
  const auto b = TRY(seeded_buffer(device, rows, config.group_width(), 58));
  const auto c = TRY(seeded_buffer(device, rows, config.group_width(), 59));
  const auto steps = TRY(seeded_buffer(device, rows, config.heads, 60));
  const auto bias = TRY(seeded_buffer(device, 1, config.heads, 61));
  const auto skip = TRY(seeded_buffer(device, 1, config.heads, 62));
  const auto states = TRY(seeded_buffer(device, 2, heads.size() * config.floats_per_state(), 63));
  const auto rates = TRY(device.make_buffer(1, config.heads));
  std::vector<float> negative = seeded_floats(config.heads, 64);
  for (float& rate : negative) rate = (rate - 1.25F) / 4;
  device.write(*rates, {0, 1}, {0, config.heads}, negative);
  const auto out = TRY(device.make_buffer(rows, config.width));
  const SelectiveScan scan{config, heads, *x, *b, *c, *steps, *rates, *bias, *skip, *states};
  device.selective_scan(*out, scan, earlier_runs);
  const StateRun runs[] = {{{0, tokens}, 1, 1}};
  device.selective_scan(*out, scan, runs);
  return read_out(device, *out, tokens, config.width);
}

// The tested tokens start within a block.
Floats try_pooling(Device& device, uint64_t tokens, PoolConfig config) {
  config.block = std::min<uint64_t>(config.block, earlier_tokens + 1);
  const uint64_t rows = std::max(tokens, earlier_tokens);
  const auto keys = TRY(seeded_buffer(device, rows, config.width(), 65));
  const auto gates = TRY(seeded_buffer(device, rows, config.width(), 66));
  const auto bias = TRY(seeded_buffer(device, 1, config.block * config.width(), 67));
  const auto states = TRY(seeded_buffer(device, 2, config.floats_per_state(), 68));
  const auto out = TRY(device.make_buffer(rows, config.size));
  const Pooling pooling{config, *keys, config.is_gated ? gates.get() : nullptr,
                        config.is_gated ? bias.get() : nullptr, *states};
  std::vector<uint32_t> positions(earlier_tokens + tokens);
  std::iota(positions.begin(), positions.end(), 0);
  device.pool_keys(*out, pooling, earlier_runs, std::span(positions).first(earlier_tokens));
  const StateRun runs[] = {{{0, tokens}, 1, 1}};
  device.pool_keys(*out, pooling, runs, std::span(positions).subspan(earlier_tokens));
  return read_out(device, *out, tokens, config.size);
}

}  // namespace

void add_recurrent_tests(const SelfTestScope& scope, OperationTests& list) {
  for (const uint64_t kernel : scope.conv_kernels) {
    const uint64_t taps = std::max<uint64_t>(kernel, 2);  // So that there is a history.
    list.add("convolve", std::to_string(taps), try_convolve, taps);
  }
  for (const PoolConfig& config : scope.pools) {
    list.add("pool-keys",
             fmt::format("{}{}{}", config.size, config.is_gated ? "/gated" : "",
                         config.overlaps ? "/overlapping" : ""),
             try_pooling, config);
  }
  for (const MambaConfig& config : scope.scans) {
    list.add("selective-scan", fmt::format("{}x{}", config.state_size, config.head_size()),
             try_selective_scan, config);
  }
  for (const DeltaNetConfig& config : scope.recurrences) {
    list.add(
        "delta-rule",
        fmt::format("{}x{}{}{}", config.key_size, config.value_size(),
                    config.tiled_output ? "/tiled" : "", config.sigmoid_gate ? "/sigmoid" : ""),
        try_delta_rule, config);
  }
}

}  // namespace plumb::selftest

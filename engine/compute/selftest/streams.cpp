#include "compute/selftest/test_list.h"

namespace plumb::selftest {
namespace {

constexpr uint64_t stream_width = 75;

// Merges the streams, mixes them in place, and adds to each.
Floats try_stream_mixes(Device& device, uint64_t tokens, uint64_t count) {
  const auto streams = TRY(seeded_buffer(device, tokens, count * stream_width, 70));
  const auto weights = TRY(seeded_buffer(device, tokens, count * (count + 1), 71));
  const auto x = TRY(seeded_buffer(device, tokens, stream_width, 72));
  device.mix_streams({.out = *x, .outputs = 1, .x = *streams, .inputs = count, .scale = 0.3F},
                     tokens);
  device.mix_streams({*streams, count, *streams, count, weights.get(), count}, tokens);
  device.mix_streams({*streams, count, *x, 1, weights.get(), 0, 2, true}, tokens);
  return read_out(device, *streams, tokens, count * stream_width);
}

Floats try_stream_matches(Device& device, uint64_t tokens, uint64_t count) {
  const auto keys = TRY(spread_buffer(device, tokens + 4, count * stream_width, 73, -45, 4));
  const auto queries = TRY(seeded_buffer(device, tokens + 4, count * stream_width, 74));
  const auto gates = TRY(device.make_buffer(tokens + 4, count));
  device.match_streams(*gates, *keys, *queries, tokens + 4);
  return read_out(device, *gates, tokens + 4, count);
}

// For a block, and then for the output. The spread makes some softmaxes steep.
Floats try_stream_weights(Device& device, uint64_t tokens, const StreamsConfig& streams) {
  const auto weights = TRY(spread_buffer(device, tokens + 4, streams.weights(), 82, -3, 7));
  for (const bool only_merges : {false, true}) {
    const auto scales = TRY(seeded_buffer(device, 1, only_merges ? 1 : 3, 83));
    const auto biases =
        TRY(seeded_buffer(device, 1, only_merges ? streams.count : streams.weights(), 84));
    device.weigh_streams(*weights, streams, *scales, *biases, tokens + 4);
  }
  return read_out(device, *weights, tokens + 4, streams.weights());
}

}  // namespace

void add_stream_tests(const SelfTestScope& scope, OperationTests& list) {
  for (const StreamsConfig& streams : scope.streams) {
    const std::string variant = std::to_string(streams.count);
    list.add("mix-streams", variant, try_stream_mixes, streams.count);
    if (streams.is_gated()) {
      list.add("match-streams", variant, try_stream_matches, streams.count);
    } else {
      list.add("weigh-streams", variant, try_stream_weights, streams);
    }
  }
}

}  // namespace plumb::selftest

#include "runtime/blocks/step.h"

namespace plumb {
namespace {

// n = norm(streams); x = mean(n * sigmoid(up silu(down n / count))); w = sigmoid(inject n / count)
void merge_gated_streams(const StreamsConfig& streams, StreamsConfig::Use use, const Step& s) {
  const StreamsConfig::Roles& roles = StreamsConfig::roles(use);
  Buffer& normed = s.scratch(StreamsConfig::normed);
  Buffer& low = s.scratch(StreamsConfig::low);
  Buffer& weights = *s.pass.stream_weights;
  const Range all{0, s.tokens()};
  const Range columns{0, s.config.residual_width()};
  const float share = 1 / static_cast<float>(streams.count);

  s.device.combine(normed, columns, Combination::copy, {*s.pass.streams}, s.tokens());
  s.device.norm_heads(normed, {0, streams.count}, s.config.d_model, &s.table(roles.norm),
                      s.config.norm_epsilon, s.tokens());
  std::vector<Projection> narrow = {{low, s.matrix(roles.down)}};
  if (use != StreamsConfig::output) narrow.push_back({weights, s.matrix(roles.weights)});
  s.device.project(narrow, {normed, all});
  if (use != StreamsConfig::output)
    s.device.combine(weights, {0, streams.count}, Combination::sigmoid, {weights, share},
                     s.tokens());
  s.device.combine(low, {0, streams.rank}, Combination::silu, {low, share}, s.tokens());
  const Projection up[] = {{s.scratch(StreamsConfig::gates), s.matrix(roles.up)}};
  s.device.project(up, {low, all});
  s.device.combine(normed, columns, Combination::times_sigmoid, {up[0].out}, s.tokens());
  s.device.mix_streams(
      {.out = s.x(), .outputs = 1, .x = normed, .inputs = streams.count, .scale = share},
      s.tokens());
}

// w = weigh(W norm(all streams as one)); x = the sum of w streams
void merge_weighed_streams(const StreamsConfig& streams, StreamsConfig::Use use, const Step& s) {
  const StreamsConfig::Roles& roles = StreamsConfig::roles(use);
  Buffer& normed = s.scratch(StreamsConfig::normed);
  Buffer& weights = *s.pass.stream_weights;
  const uint64_t width = s.config.residual_width();

  s.device.combine(normed, {0, width}, Combination::copy, {*s.pass.streams}, s.tokens());
  s.device.norm_heads(normed, {0, 1}, width, nullptr, s.config.norm_epsilon, s.tokens());
  const Projection projection[] = {{weights, s.matrix(roles.weights)}};
  s.device.project(projection, {normed, {0, s.tokens()}});
  s.device.weigh_streams(weights, streams, s.table(roles.scale), s.table(roles.bias), s.tokens());
  s.device.mix_streams({s.x(), 1, *s.pass.streams, streams.count, &weights}, s.tokens());
}

}  // namespace

void merge_streams(StreamsConfig::Use use, const Step& s) {
  const StreamsConfig streams = s.config.streams();
  (streams.is_gated() ? merge_gated_streams : merge_weighed_streams)(streams, use, s);
}

// If they are gated, streams += 2 w x. Otherwise streams = matrix^T streams + w x.
void add_to_streams(const Step& s) {
  Buffer& streams = *s.pass.streams;
  const Buffer* weights = s.pass.stream_weights.get();
  const uint64_t count = s.config.streams().count;
  if (s.config.streams().is_gated()) {
    s.device.mix_streams({streams, count, s.x(), 1, weights, 0, 2, true}, s.tokens());
    return;
  }
  s.device.mix_streams({streams, count, streams, count, weights, 2 * count}, s.tokens());
  s.device.mix_streams({streams, count, s.x(), 1, weights, count, 1, true}, s.tokens());
}

}  // namespace plumb

#include "runtime/forward.h"

#include <algorithm>

#include "platform/process.h"

namespace plumb {
namespace {

// Logits are wide, so they are made a few tokens at a time.
constexpr uint64_t logits_batch = 24;

}  // namespace

Status ForwardPass::run(const Batch& batch, const LogitsSink& sink) {
  std::vector<uint32_t> positions = batch.positions;
  TRY(embed(batch));
  for (size_t layer = 0; layer < shape_.layers; ++layer) {
    TRY(check_interrupt());
    remember(layer, positions);
    if (layer + 1 == shape_.layers) {  // From here on a token matters only to its own logits.
      if (batch.wanted.empty()) return {};
      device_.keep_tokens(*x_, batch.wanted);
      device_.keep_tokens(*queries_, batch.wanted);
      positions.clear();
      for (const uint32_t token : batch.wanted) positions.push_back(batch.positions[token]);
    }
    TRY(attend(layer, positions));
    TRY(feed_forward(layer, positions.size()));
  }
  return emit_logits(positions, sink);
}

Status ForwardPass::embed(const Batch& batch) {
  std::vector<float> angles(2 * shape_.rope_pairs());
  for (size_t token = 0; token < batch.ids.size(); ++token) {
    rope_.at(batch.positions[token], angles);
    device_.write(*angles_, {token, token + 1}, {0, angles.size()}, angles);
  }
  device_.look_up(*x_, *weights_.embedding, batch.ids);
  return exchange_.gather_embeddings(*x_, batch.ids, shape_.width);
}

// q, k, v = W norm(x); q and k are rotated; k and v go into the cache.
void ForwardPass::remember(size_t layer, std::span<const uint32_t> positions) {
  const LayerWeights& w = weights_.layers[layer];
  const uint64_t tokens = positions.size();
  const Projection qkv[] = {{*queries_, *w.query}, {*keys_, *w.key}, {*values_, *w.value}};
  device_.project(qkv, normed({0, tokens}, *w.attention_norm));
  device_.rotate(*queries_, share_.heads, shape_.head_size, *angles_, tokens);
  device_.rotate(*keys_, share_.kv_heads, shape_.head_size, *angles_, tokens);
  device_.store(*caches_[layer], *keys_, *values_, positions);
}

// x += W softmax(q K^T / sqrt(d)) V
Status ForwardPass::attend(size_t layer, std::span<const uint32_t> positions) {
  const uint64_t tokens = positions.size();
  device_.attend(*heads_, *queries_, {share_.heads, shape_.heads_per_kv_head()}, *caches_[layer],
                 positions);
  TRY(exchange_.gather(*heads_, tokens, &Share::heads, shape_.head_size));
  device_.project_add(*x_, *weights_.layers[layer].attention_output, {*heads_, {0, tokens}});
  return exchange_.gather(*x_, tokens, &Share::residual);
}

// x += down (silu(gate norm(x)) * up norm(x))
Status ForwardPass::feed_forward(size_t layer, uint64_t tokens) {
  const LayerWeights& w = weights_.layers[layer];
  device_.swiglu(*hidden_, *w.gate, *w.up, normed({0, tokens}, *w.ffn_norm));
  TRY(exchange_.gather(*hidden_, tokens, &Share::hidden));
  device_.project_add(*x_, *w.down, {*hidden_, {0, tokens}});
  return exchange_.gather(*x_, tokens, &Share::residual);
}

// logits = output norm(x)
Status ForwardPass::emit_logits(std::span<const uint32_t> positions, const LogitsSink& sink) {
  const Projection output[] = {{*logits_, weights_.output()}};
  for (uint64_t first = 0; first < positions.size(); first += logits_batch) {
    const Range tokens{first, std::min<uint64_t>(first + logits_batch, positions.size())};
    device_.project(output, normed(tokens, *weights_.output_norm));
    TRY(exchange_.gather(*logits_, tokens.size(), &Share::vocabulary));
    for (uint64_t i = 0; sink && i < tokens.size(); ++i) {
      TRY(device_.read(*logits_, {i, i + 1}, {0, shape_.vocabulary}, host_logits_));
      TRY(sink(positions[first + i], host_logits_));
    }
  }
  return {};
}

Input ForwardPass::normed(Range tokens, const Buffer& weight) const {
  return {*x_, tokens, &weight, shape_.norm_epsilon};
}

ForwardPass::ForwardPass(Shape shape, Device& device, Group& group,
                         const std::vector<Share>& shares)
    : shape_(std::move(shape)),
      share_(shares[group.rank()]),
      device_(device),
      exchange_(device, group, shares),
      rope_(shape_.rope, shape_.rope_pairs()),
      host_logits_(shape_.vocabulary) {}

uint64_t ForwardPass::buffer_bytes(const Shape& shape, uint64_t batch) {
  const uint64_t columns =
      shape.width + shape.head_size + 2 * (shape.query_width() + shape.kv_width()) + shape.hidden;
  return (batch * columns + (std::min(batch, logits_batch) + 1) * shape.vocabulary) * sizeof(float);
}

Result<std::unique_ptr<ForwardPass>> ForwardPass::create(const Model& model, Device& device,
                                                         Group& group,
                                                         const std::vector<Share>& shares,
                                                         const PassLimits& limits,
                                                         const Progress& progress) {
  const Shape& shape = model.shape;
  std::unique_ptr<ForwardPass> pass(new ForwardPass(shape, device, group, shares));
  pass->x_ = TRY(device.make_buffer(limits.batch, shape.width));
  pass->angles_ = TRY(device.make_buffer(limits.batch, 2 * shape.rope_pairs()));
  pass->queries_ = TRY(device.make_buffer(limits.batch, shape.query_width()));
  pass->keys_ = TRY(device.make_buffer(limits.batch, shape.kv_width()));
  pass->values_ = TRY(device.make_buffer(limits.batch, shape.kv_width()));
  pass->heads_ = TRY(device.make_buffer(limits.batch, shape.query_width()));
  pass->hidden_ = TRY(device.make_buffer(limits.batch, shape.hidden));
  pass->logits_ = TRY(device.make_buffer(std::min(limits.batch, logits_batch), shape.vocabulary));
  const CacheShape cache{pass->share_.kv_heads, shape.head_size, limits.context, limits.cache_type};
  for (uint64_t layer = 0; layer < shape.layers; ++layer) {
    pass->caches_.push_back(TRY(device.make_cache(cache)));
  }
  pass->weights_ = TRY(load_weights(model, pass->share_, device, progress));
  return pass;
}

}  // namespace plumb

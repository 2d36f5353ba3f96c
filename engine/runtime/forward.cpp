#include "runtime/forward.h"

#include <algorithm>

#include <cmath>

#include "base/portable_math.h"
#include "platform/process.h"

namespace plumb {
namespace {

// Logits are wide, so they are made a few tokens at a time.
constexpr uint64_t logits_batch = 24;

// cap * tanh(logit / cap). What is not finite stays so, to be found.
float capped(float logit, double cap) {
  if (!std::isfinite(logit)) return logit;
  return static_cast<float>(cap - 2 * cap / (portable::exp(2 * logit / cap) + 1));
}

uint64_t hidden_rows(const Shape& shape, uint64_t tokens) {
  return tokens * std::max<uint64_t>(shape.experts.used, 1);
}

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
    TRY(routes_ ? mix_experts(layer, positions.size()) : feed_forward(layer, positions.size()));
  }
  return emit_logits(positions, sink);
}

Status ForwardPass::embed(const Batch& batch) {
  std::vector<float> angles(2 * shape_.rope_pairs());
  for (const Rotation& rotation : rotations_) {
    for (size_t token = 0; token < batch.ids.size(); ++token) {
      rotation.rope.at(batch.positions[token], angles);
      device_.write(*rotation.angles, {token, token + 1}, {0, angles.size()}, angles);
    }
  }
  const float scale =
      architecture_.scales_embedding ? std::sqrt(static_cast<float>(shape_.width)) : 1;
  device_.look_up(*x_, *weights_.embedding, batch.ids, scale);
  return exchange_.gather_embeddings(*x_, batch.ids, shape_.width);
}

// q, k, v = W norm(x); q and k are rotated; k and v go into the cache.
void ForwardPass::remember(size_t layer, std::span<const uint32_t> positions) {
  const LayerWeights& w = weights_.layers[layer];
  const uint64_t tokens = positions.size();
  const Projection qkv[] = {{*queries_, *w.query}, {*keys_, *w.key}, {*values_, *w.value}};
  device_.project(qkv, normed({0, tokens}, *w.attention_norm));
  if (w.query_norm) {
    device_.norm_heads(*queries_, share_.heads, *w.query_norm, shape_.norm_epsilon, tokens);
    device_.norm_heads(*keys_, share_.kv_heads, *w.key_norm, shape_.norm_epsilon, tokens);
  }
  const Buffer& angles =
      *(shape_.window.slides(layer) ? rotations_.back() : rotations_.front()).angles;
  device_.rotate(*queries_, share_.heads, shape_.head_size, angles, tokens);
  device_.rotate(*keys_, share_.kv_heads, shape_.head_size, angles, tokens);
  device_.store(*caches_[layer], *keys_, *values_, positions);
}

// x += W softmax(q K^T / sqrt(d)) V
Status ForwardPass::attend(size_t layer, std::span<const uint32_t> positions) {
  const uint64_t tokens = positions.size();
  const LayerWeights& w = weights_.layers[layer];
  const QueryHeads heads{share_.heads, shape_.heads_per_kv_head(), shape_.score_scale(),
                         shape_.window.slides(layer) ? shape_.window.size : 0};
  device_.attend(*heads_, *queries_, heads, *caches_[layer], positions);
  TRY(exchange_.gather(*heads_, tokens, &Share::heads, shape_.head_size));
  return add_projection(*w.attention_output, {*heads_, {0, tokens}}, w.post_attention_norm.get());
}

// x += down (activation(gate norm(x)) * up norm(x))
Status ForwardPass::feed_forward(size_t layer, uint64_t tokens) {
  const LayerWeights& w = weights_.layers[layer];
  device_.glu(*hidden_, *w.gate, *w.up, normed({0, tokens}, *w.ffn_norm), architecture_.activation);
  TRY(exchange_.gather(*hidden_, tokens, &Share::hidden));
  return add_projection(*w.down, {*hidden_, {0, tokens}}, w.post_ffn_norm.get());
}

// The same for each expert that the router picks, times its weight. Every shard runs the router.
Status ForwardPass::mix_experts(size_t layer, uint64_t tokens) {
  const LayerWeights& w = weights_.layers[layer];
  const Input input = normed({0, tokens}, *w.ffn_norm);
  device_.route(*routes_, *w.router, input);
  device_.expert_glu(*hidden_, w.experts, *routes_, input, architecture_.activation);
  TRY(exchange_.gather(*hidden_, hidden_rows(shape_, tokens), &Share::hidden));
  device_.expert_project_add(*x_, w.experts, *routes_, *hidden_);
  return exchange_.gather(*x_, tokens, &Share::residual);
}

// x += matrix input; or x += norm(matrix input), for which every shard needs the whole product.
Status ForwardPass::add_projection(const Matrix& matrix, const Input& input,
                                   const Buffer* post_norm) {
  if (post_norm == nullptr) {
    device_.project_add(*x_, matrix, input);
    return exchange_.gather(*x_, input.tokens.size(), &Share::residual);
  }
  const Projection projection[] = {{*projected_, matrix}};
  device_.project(projection, input);
  TRY(exchange_.gather(*projected_, input.tokens.size(), &Share::residual));
  device_.add_normed(*x_, {*projected_, input.tokens, post_norm, shape_.norm_epsilon});
  return {};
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
      if (shape_.logit_cap != 0) {
        for (float& logit : host_logits_) logit = capped(logit, shape_.logit_cap);
      }
      TRY(sink(positions[first + i], host_logits_));
    }
  }
  return {};
}

Input ForwardPass::normed(Range tokens, const Buffer& weight) const {
  return {*x_, tokens, &weight, shape_.norm_epsilon};
}

ForwardPass::ForwardPass(const Model& model, Device& device, Group& group,
                         const std::vector<Share>& shares)
    : architecture_(*model.architecture),
      shape_(model.shape),
      share_(shares[group.rank()]),
      device_(device),
      exchange_(device, group, shares),
      host_logits_(shape_.vocabulary) {}

uint64_t ForwardPass::buffer_bytes(const Shape& shape, uint64_t batch) {
  const uint64_t columns =
      2 * (shape.width + shape.head_size + shape.query_width() + shape.kv_width()) +
      hidden_rows(shape, 1) * shape.hidden + shape.experts.used * shape.width + shape.experts.count;
  return (batch * columns + (std::min(batch, logits_batch) + 1) * shape.vocabulary) * sizeof(float);
}

Result<std::unique_ptr<ForwardPass>> ForwardPass::create(const Model& model, Device& device,
                                                         Group& group,
                                                         const std::vector<Share>& shares,
                                                         const PassLimits& limits,
                                                         const Progress& progress) {
  const Shape& shape = model.shape;
  std::unique_ptr<ForwardPass> pass(new ForwardPass(model, device, group, shares));
  pass->x_ = TRY(device.make_buffer(limits.batch, shape.width));
  for (const std::optional<Rope>& rope : {std::optional(shape.rope), shape.window.rope}) {
    if (!rope) continue;
    auto angles = TRY(device.make_buffer(limits.batch, 2 * shape.rope_pairs()));
    pass->rotations_.push_back(
        {RopeAngles(*rope, shape.rope_pairs(), limits.context), std::move(angles)});
  }
  pass->queries_ = TRY(device.make_buffer(limits.batch, shape.query_width()));
  pass->keys_ = TRY(device.make_buffer(limits.batch, shape.kv_width()));
  pass->values_ = TRY(device.make_buffer(limits.batch, shape.kv_width()));
  pass->heads_ = TRY(device.make_buffer(limits.batch, shape.query_width()));
  pass->hidden_ = TRY(device.make_buffer(hidden_rows(shape, limits.batch), shape.hidden));
  pass->projected_ = TRY(device.make_buffer(limits.batch, shape.width));
  if (shape.experts.count != 0)
    pass->routes_ = TRY(device.make_routes(limits.batch, shape.experts));
  pass->logits_ = TRY(device.make_buffer(std::min(limits.batch, logits_batch), shape.vocabulary));
  const CacheShape cache{pass->share_.kv_heads, shape.head_size, limits.context, limits.cache_type};
  for (uint64_t layer = 0; layer < shape.layers; ++layer) {
    pass->caches_.push_back(TRY(device.make_cache(cache)));
  }
  pass->weights_ = TRY(load_weights(model, pass->share_, device, progress));
  return pass;
}

}  // namespace plumb

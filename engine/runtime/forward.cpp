#include "runtime/forward.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/portable_math.h"
#include "platform/process.h"

namespace plumb {
namespace {

// cap * tanh(logit / cap). NaN and infinity pass through, so that they are detected.
float capped(float logit, double cap) {
  if (!std::isfinite(logit)) return logit;
  return static_cast<float>(cap - 2 * cap / (portable::exp(2 * logit / cap) + 1));
}

uint64_t common_input_block(const Device& device, std::span<const Expert> experts) {
  const uint64_t block = device.input_block(*experts.front().down);
  const auto agrees = [&](const Expert& expert) {
    return device.input_block(*expert.down) == block;
  };
  return std::ranges::all_of(experts, agrees) ? block : 0;
}

}  // namespace

void Batch::add(uint32_t sequence, uint64_t start, std::span<const TokenId> tokens,
                std::span<const uint64_t>& asked) {
  const size_t before = ids.size();
  ids.insert(ids.end(), tokens.begin(), tokens.end());
  positions.resize(ids.size());
  std::iota(positions.begin() + before, positions.end(), start);
  if (sequence != 0 || !sequences.empty()) {
    sequences.resize(before);
    sequences.resize(ids.size(), sequence);
  }
  for (; !asked.empty() && asked[0] - start < tokens.size(); asked = asked.subspan(1)) {
    wanted.push_back(static_cast<uint32_t>(before + asked[0] - start));
  }
}

// Pipelined in the layers split: the first shard starts later batches before this one returns.
Result<PassRecord> ForwardPass::run(std::span<const Batch> batches, const LogitsSink& sink) {
  exchange_.start_record();
  const size_t ahead = exchange_.batches_ahead();
  for (size_t i = 0; i < batches.size() + ahead; ++i) {
    if (i < batches.size()) TRY(run_layers(batches[i]));
    if (i >= ahead) TRY(emit_logits(batches[i - ahead], sink));
  }
  TRY(device_.finish());
  return exchange_.finish_record();
}

Status ForwardPass::run_layers(const Batch& batch) {
  if (!exchange_.takes_part()) return {};
  std::vector<uint32_t> positions = batch.positions;
  sequences_ = batch.sequences;
  sequences_.resize(positions.size());
  TRY(device_.enter(std::nullopt, 0));
  set_angles(positions);
  TRY(share_.embeds ? embed(batch) : exchange_.receive_residual(*x_, positions.size()));
  for (size_t layer = share_.layers.begin; layer < share_.layers.end; ++layer) {
    TRY(check_interrupt());
    TRY(exchange_.health());
    TRY(device_.enter(layer, positions.size()));
    TRY(project_qkv(layer, positions));
    // In the last layer, once K and V are cached, keep only the tokens whose logits are wanted.
    if (layer + 1 == config_.layers) {
      positions.clear();
      if (batch.wanted.empty()) break;
      device_.keep_tokens(*x_, batch.wanted);
      device_.keep_tokens(*queries_, batch.wanted);
      for (const uint32_t token : batch.wanted) {
        sequences_[positions.size()] = sequences_[token];
        positions.push_back(batch.positions[token]);
      }
      sequences_.resize(positions.size());
    }
    TRY(attend(layer, positions));
    TRY(tap(TapPoint::attention_residual, layer, *x_, config_.d_model, positions));
    TRY(tap_norm(TapPoint::ffn_norm, layer, *weights_.layers[layer].ffn_norm, positions));
    TRY(routes_ ? mix_experts(layer, positions.size()) : feed_forward(layer, positions));
    TRY(tap(TapPoint::ffn_residual, layer, *x_, config_.d_model, positions));
  }
  if (tap_) TRY(tap_norm(TapPoint::output_norm, 0, *weights_.output_norm, positions));
  return exchange_.send_residual(*x_, positions.size());
}

void ForwardPass::set_angles(std::span<const uint32_t> positions) {
  const uint64_t width = 2 * config_.rope_pairs();
  std::vector<float> angles(positions.size() * width);
  for (const Rotation& rotation : rotations_) {
    for (size_t token = 0; token < positions.size(); ++token) {
      rotation.rope.at(positions[token], std::span(angles).subspan(token * width, width));
    }
    device_.write(*rotation.angles, {0, positions.size()}, {0, width}, angles);
  }
}

Status ForwardPass::embed(const Batch& batch) {
  const float scale =
      architecture_.scales_embedding ? std::sqrt(static_cast<float>(config_.d_model)) : 1;
  device_.look_up(*x_, *weights_.embedding, batch.ids, scale);
  TRY(exchange_.gather_embeddings(*x_, batch.ids));
  if (const uint64_t given = batch.given.size() / config_.d_model; given != 0) {
    device_.write(*x_, {batch.first_given, batch.first_given + given}, {0, config_.d_model},
                  batch.given);
  }
  return tap(TapPoint::embedding, 0, *x_, config_.d_model, batch.positions);
}

// q, k, v = W norm(x); q and k are rotated; k and v go into the cache.
Status ForwardPass::project_qkv(size_t layer, std::span<const uint32_t> positions) {
  const LayerWeights& w = weights_.layers[layer];
  const uint64_t tokens = positions.size();
  const Projection qkv[] = {{*queries_, *w.query}, {*keys_, *w.key}, {*values_, *w.value}};
  const auto tap_both = [&](TapPoint of_queries, TapPoint of_keys) -> Status {
    TRY(tap(of_queries, layer, *queries_, config_.query_width(), positions));
    return tap(of_keys, layer, *keys_, config_.kv_width(), positions);
  };
  TRY(tap_norm(TapPoint::attention_norm, layer, *w.attention_norm, positions));
  device_.project(qkv, normed({0, tokens}, *w.attention_norm));
  TRY(tap_both(TapPoint::q, TapPoint::k));
  TRY(tap(TapPoint::v, layer, *values_, config_.kv_width(), positions));
  if (w.query_norm) {
    device_.norm_heads(*queries_, share_.heads, *w.query_norm, config_.norm_epsilon, tokens);
    device_.norm_heads(*keys_, share_.kv_heads, *w.key_norm, config_.norm_epsilon, tokens);
    TRY(tap_both(TapPoint::q_norm, TapPoint::k_norm));
  }
  const Buffer& angles =
      *(config_.window.slides(layer) ? rotations_.back() : rotations_.front()).angles;
  device_.rotate(*queries_, share_.heads, config_.head_size, angles, tokens);
  device_.rotate(*keys_, share_.kv_heads, config_.head_size, angles, tokens);
  TRY(tap_both(TapPoint::q_rope, TapPoint::k_rope));
  device_.store_runs(runs_in(layer), *keys_, *values_, positions);
  return {};
}

std::span<const CachedRun> ForwardPass::runs_in(size_t layer) {
  runs_.clear();
  for (size_t row = 0; row < sequences_.size(); ++row) {
    KvCache* cache = caches_[layer][sequences_[row]].get();
    if (runs_.empty() || runs_.back().cache != cache) runs_.push_back({cache, {row, row}});
    ++runs_.back().tokens.end;
  }
  return runs_;
}

// x += W softmax(q K^T / sqrt(d)) V
Status ForwardPass::attend(size_t layer, std::span<const uint32_t> positions) {
  const uint64_t tokens = positions.size();
  const LayerWeights& w = weights_.layers[layer];
  const QueryHeads heads{share_.heads, config_.heads_per_kv_head(), config_.score_scale(),
                         config_.window.slides(layer) ? config_.window.size : 0};
  device_.attend_runs(*heads_, *queries_, heads, runs_in(layer), positions);
  TRY(exchange_.gather(*heads_, tokens, &Share::queries, device_.input_block(*w.attention_output)));
  TRY(tap(TapPoint::attention, layer, *heads_, config_.query_width(), positions));
  return add_projection(*w.attention_output, {*heads_, {0, tokens}}, w.post_attention_norm.get());
}

// x += down (activation(gate norm(x)) * up norm(x))
Status ForwardPass::feed_forward(size_t layer, std::span<const uint32_t> positions) {
  const uint64_t tokens = positions.size();
  const LayerWeights& w = weights_.layers[layer];
  device_.glu(*hidden_, *w.gate, *w.up, normed({0, tokens}, *w.ffn_norm), architecture_.activation);
  TRY(exchange_.gather(*hidden_, tokens, &Share::hidden, device_.input_block(*w.down)));
  TRY(tap(TapPoint::ffn_hidden, layer, *hidden_, config_.d_ffn, positions));
  return add_projection(*w.down, {*hidden_, {0, tokens}}, w.post_ffn_norm.get());
}

// The same for each expert that the router picks, times its weight. Every shard runs the router.
Status ForwardPass::mix_experts(size_t layer, uint64_t tokens) {
  const LayerWeights& w = weights_.layers[layer];
  const Input input = normed({0, tokens}, *w.ffn_norm);
  device_.route(*routes_, *w.router, input);
  device_.expert_glu(*hidden_, w.experts, *routes_, input, architecture_.activation);
  TRY(exchange_.gather(*hidden_, config_.ffn_rows(tokens), &Share::hidden,
                       common_input_block(device_, w.experts)));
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
  device_.add_normed(*x_, {*projected_, input.tokens, post_norm, config_.norm_epsilon});
  return {};
}

// logits = output norm(x)
Status ForwardPass::emit_logits(const Batch& batch, const LogitsSink& sink) {
  if (!share_.embeds) return {};
  TRY(exchange_.receive_residual(*x_, batch.wanted.size()));
  TRY(device_.enter(std::nullopt, batch.wanted.size()));
  const Projection output[] = {{*logits_, weights_.output()}};
  for (uint64_t first = 0; first < batch.wanted.size(); first += logits_batch) {
    const Range tokens{first, std::min<uint64_t>(first + logits_batch, batch.wanted.size())};
    if (first != 0) TRY(exchange_.ask_for_more());
    device_.project(output, normed(tokens, *weights_.output_norm));
    TRY(exchange_.collect_logits(*logits_, tokens.size(), first != 0));
    for (uint64_t i = 0; sink && i < tokens.size(); ++i) {
      TRY(device_.read(*logits_, {i, i + 1}, {0, config_.vocabulary}, host_logits_));
      if (config_.logit_cap != 0) {
        for (float& logit : host_logits_) logit = capped(logit, config_.logit_cap);
      }
      const double start = monotonic_seconds();
      TRY(sink(batch.positions[batch.wanted[first + i]], host_logits_));
      exchange_.leave_out(monotonic_seconds() - start);
    }
  }
  return {};
}

Input ForwardPass::normed(Range tokens, const Buffer& weight) const {
  return {*x_, tokens, &weight, config_.norm_epsilon};
}

Status ForwardPass::tap(TapPoint point, size_t layer, Buffer& buffer, uint64_t width,
                        std::span<const uint32_t> positions) {
  if (!tap_ || positions.empty()) return {};
  std::vector<float> values(positions.size() * width);
  TRY(device_.read(buffer, {0, positions.size()}, {0, width}, values));
  TRY(tap_({point, layer, positions, width, values}));
  device_.write(buffer, {0, positions.size()}, {0, width}, values);
  return {};
}

// The norm is fused into the matrix products, so it is computed again for the tap.
Status ForwardPass::tap_norm(TapPoint point, size_t layer, const Buffer& weight,
                             std::span<const uint32_t> positions) {
  if (!tap_ || positions.empty()) return {};
  const Range tokens{0, positions.size()};
  device_.write(*projected_, tokens, {0, config_.d_model},
                std::vector<float>(tokens.size() * config_.d_model));
  device_.add_normed(*projected_, normed(tokens, weight));
  return tap(point, layer, *projected_, config_.d_model, positions);
}

void ForwardPass::vary(const ModelConfig& config, Tap tap) {
  config_ = config;
  tap_ = std::move(tap);
  rotations_.back().rope =
      RopeAngles(config.window.rope.value_or(config.rope), config.rope_pairs(), context_);
  rotations_.front().rope = RopeAngles(config.rope, config.rope_pairs(), context_);
}

ForwardPass::ForwardPass(const Model& model, Device& device, Group& group, const Layout& layout)
    : architecture_(*model.architecture),
      config_(model.config),
      share_(layout.shares[group.rank()]),
      device_(device),
      exchange_(device, group, layout, config_.d_model),
      host_logits_(group.rank() == 0 ? config_.vocabulary : 0) {}

Result<std::unique_ptr<ForwardPass>> ForwardPass::create(const Model& model, Device& device,
                                                         Group& group, const Layout& layout,
                                                         const PassSettings& settings,
                                                         const Progress& progress) {
  const ModelConfig& config = model.config;
  std::unique_ptr<ForwardPass> pass(new ForwardPass(model, device, group, layout));
  pass->context_ = settings.context;
  pass->x_ = TRY(device.make_buffer(settings.batch, config.d_model));
  for (const std::optional<Rope>& rope : {std::optional(config.rope), config.window.rope}) {
    if (!rope) continue;
    auto angles = TRY(device.make_buffer(settings.batch, 2 * config.rope_pairs()));
    pass->rotations_.push_back(
        {RopeAngles(*rope, config.rope_pairs(), settings.context), std::move(angles)});
  }
  pass->queries_ = TRY(device.make_buffer(settings.batch, config.query_width()));
  pass->keys_ = TRY(device.make_buffer(settings.batch, config.kv_width()));
  pass->values_ = TRY(device.make_buffer(settings.batch, config.kv_width()));
  pass->heads_ = TRY(device.make_buffer(settings.batch, config.query_width()));
  pass->hidden_ = TRY(device.make_buffer(config.ffn_rows(settings.batch), config.d_ffn));
  pass->projected_ = TRY(device.make_buffer(settings.batch, config.d_model));
  if (config.experts.count != 0)
    pass->routes_ = TRY(device.make_routes(settings.batch, config.experts));
  pass->logits_ =
      TRY(device.make_buffer(std::min(settings.batch, logits_batch), config.vocabulary));
  const CacheShape cache{pass->share_.kv_heads, config.head_size, settings.context,
                         settings.cache_type};
  pass->caches_.resize(config.layers);
  for (uint64_t layer = pass->share_.layers.begin; layer < pass->share_.layers.end; ++layer) {
    pass->caches_[layer].resize(settings.sequences);
    for (auto& of_sequence : pass->caches_[layer]) of_sequence = TRY(device.make_cache(cache));
  }
  pass->weights_ = TRY(load_weights(model, pass->share_, device, progress));
  if (settings.any_gpu) pass->exchange_.send_only_floats();
  TRY(device.finish());
  return pass;
}

}  // namespace plumb

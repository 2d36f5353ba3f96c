#include "runtime/forward.h"

#include <algorithm>

#include "platform/process.h"

namespace plumb {
namespace {

// Row `token` of `buffer`. It keeps the device's first fault, and the time that the device took.
class DeviceLogits final : public Logits {
 public:
  DeviceLogits(Device& device, const Buffer& buffer, uint64_t token, uint64_t position,
               std::span<float> host_row)
      : Logits(position, host_row.size()),
        device_(device),
        buffer_(buffer),
        token_(token),
        host_row_(host_row) {}

  Result<std::span<const float>> read() override {
    const std::span<float> row = host_row_.first(size());
    if (!is_read_)
      TRY(watched([&] { return device_.read(buffer_, {token_, token_ + 1}, {0, size()}, row); }));
    is_read_ = true;
    return row;
  }

  const Status& fault() const { return fault_; }
  double device_seconds() const { return device_seconds_; }

 private:
  Result<std::vector<RowSummary>> ask_device(std::span<const LogitsQuery> queries) override {
    return watched([&] { return device_.summarize_logits(buffer_, token_, size(), queries); });
  }

  template <class Call>
  std::invoke_result_t<Call> watched(const Call& call) {
    TRY(fault_);
    const double start = monotonic_seconds();
    auto result = call();
    device_seconds_ += monotonic_seconds() - start;
    fault_ = result.status();
    return result;
  }

  Device& device_;
  const Buffer& buffer_;
  uint64_t token_;
  std::span<float> host_row_;
  bool is_read_ = false;
  Status fault_;
  double device_seconds_ = 0;
};

std::vector<RopeAngles> ropes_of(const ModelConfig& config, uint64_t context) {
  std::vector<RopeAngles> ropes = {{config.rope, config.rope_pairs, context}};
  if (config.sliding_rope) ropes.emplace_back(*config.sliding_rope, config.rope_pairs, context);
  return ropes;
}

}  // namespace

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
  Step s{device_, exchange_, config_, share_, memory_, tap_, batch};
  TRY(device_.enter(std::nullopt, 0));
  set_angles(ropes_.front(), s.positions, *memory_.angles);
  if (memory_.sliding_angles) set_angles(ropes_.back(), s.positions, *memory_.sliding_angles);
  TRY(share_.embeds ? embed(s) : exchange_.receive_residual(s.x(), s.tokens()));
  for (uint64_t layer = share_.layers.begin; layer < share_.layers.end; ++layer) {
    TRY(check_interrupt());
    TRY(exchange_.health());
    TRY(device_.enter(layer, s.tokens()));
    TRY(run_layer(layer, s));
  }
  if (tap_) {
    s.norm = &weights_.outer.table(Role::output_norm);
    TRY(s.tap_norm(TapPoint::output_norm));
  }
  return exchange_.send_residual(s.x(), s.tokens());
}

// x += mixer(norm(x)); x += ffn(norm(x))
Status ForwardPass::run_layer(uint64_t layer, Step& s) {
  const LayerConfig& config = config_.layers[layer];
  s.layer = layer;
  s.weights = &weights_.layers[layer];
  const auto enter_block = [&](size_t block, Role norm, Role post_norm) {
    s.memory = &memory_.layers[layer][block];
    s.norm = &s.table(norm);
    s.post_norm = config.post_norms ? &s.table(post_norm) : nullptr;
  };
  const auto run_block = [&](const auto& block) { return forward(block, s); };

  enter_block(0, Role::attention_norm, Role::post_attention_norm);
  TRY(s.tap_norm(TapPoint::attention_norm));
  TRY(std::visit(run_block, config.mixer));
  if (s.tokens() == 0) return {};
  TRY(s.tap(TapPoint::attention_residual, s.x(), config_.d_model));

  enter_block(1, Role::ffn_norm, Role::post_ffn_norm);
  TRY(s.tap_norm(TapPoint::ffn_norm));
  TRY(std::visit(run_block, config.ffn));
  return s.tap(TapPoint::ffn_residual, s.x(), config_.d_model);
}

void ForwardPass::set_angles(const RopeAngles& rope, std::span<const uint32_t> positions,
                             Buffer& out) const {
  const uint64_t width = 2 * config_.rope_pairs;
  std::vector<float> angles(positions.size() * width);
  for (size_t token = 0; token < positions.size(); ++token) {
    rope.at(positions[token], std::span(angles).subspan(token * width, width));
  }
  device_.write(out, {0, positions.size()}, {0, width}, angles);
}

Status ForwardPass::embed(const Step& s) {
  const Batch& batch = s.batch;
  device_.look_up(s.x(), weights_.outer.matrix(Role::embedding), batch.ids,
                  config_.embedding_scale);
  TRY(exchange_.gather_embeddings(s.x(), batch.ids));
  if (const uint64_t given = batch.given.size() / config_.d_model; given != 0) {
    device_.write(s.x(), {batch.first_given, batch.first_given + given}, {0, config_.d_model},
                  batch.given);
  }
  return s.tap(TapPoint::embedding, s.x(), config_.d_model);
}

// logits = output norm(x)
Status ForwardPass::emit_logits(const Batch& batch, const LogitsSink& sink) {
  if (!share_.embeds) return {};
  TRY(exchange_.receive_residual(*memory_.x, batch.wanted.size()));
  TRY(device_.enter(std::nullopt, batch.wanted.size()));
  const Projection output[] = {{*memory_.logits, weights_.output()}};
  for (uint64_t first = 0; first < batch.wanted.size(); first += logits_batch) {
    const Range tokens{first, std::min<uint64_t>(first + logits_batch, batch.wanted.size())};
    if (first != 0) TRY(exchange_.ask_for_more());
    device_.project(output, {*memory_.x, tokens, &weights_.outer.table(Role::output_norm),
                             config_.norm_epsilon});
    TRY(exchange_.collect_logits(*memory_.logits, tokens.size(), first != 0));
    if (!sink) continue;
    if (config_.logit_cap != 0)
      device_.cap_logits(*memory_.logits, tokens.size(), config_.vocabulary, config_.logit_cap);
    for (uint64_t i = 0; i < tokens.size(); ++i) {
      DeviceLogits logits(device_, *memory_.logits, i, batch.positions[batch.wanted[first + i]],
                          host_logits_);
      const double start = monotonic_seconds();
      const Status taken = sink(logits);
      TRY(logits.fault());
      TRY(taken);
      exchange_.leave_out(monotonic_seconds() - start - logits.device_seconds());
    }
  }
  return {};
}

void ForwardPass::vary(const ModelConfig& config, Tap tap) {
  config_ = config;
  tap_ = std::move(tap);
  ropes_ = ropes_of(config, context_);
}

ForwardPass::ForwardPass(const Model& model, Device& device, Group& group, const Layout& layout,
                         uint64_t context)
    : config_(model.config),
      share_(layout.shares[group.rank()]),
      context_(context),
      device_(device),
      exchange_(device, group, layout, config_),
      ropes_(ropes_of(config_, context)),
      host_logits_(group.rank() == 0 ? config_.vocabulary : 0) {}

Result<std::unique_ptr<ForwardPass>> ForwardPass::create(const Model& model, Device& device,
                                                         Device* expert_device, Group& group,
                                                         const Layout& layout,
                                                         const PassSettings& settings,
                                                         const Progress& progress) {
  std::unique_ptr<ForwardPass> pass(
      new ForwardPass(model, device, group, layout, settings.context));
  pass->memory_ =
      TRY(PassMemory::allocate(model.config, pass->share_, settings, device, expert_device));
  pass->weights_ = TRY(load_weights(model, pass->share_, device, expert_device, progress));
  TRY(device.finish());
  return pass;
}

}  // namespace plumb

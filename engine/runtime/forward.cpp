#include "runtime/forward.h"

#include <algorithm>
#include <numeric>

#include "base/portable_math.h"
#include "platform/process.h"
#include "runtime/blocks/indexer.h"
#include "runtime/rounded_residual.h"
#include "runtime/sharded_logits.h"

namespace plumb {
namespace {

// Row `token` of `buffer`, or of `shards` if that is not null. It keeps the first fault of a device
// or a shard, and leaves the time between its calls out of the pass's record.
class DeviceLogits final : public Logits {
 public:
  DeviceLogits(Device& device, const Buffer& buffer, Exchange& exchange, ShardedLogits* shards,
               uint64_t token, uint64_t position, std::span<float> host_row)
      : Logits(position, host_row.size()),
        device_(device),
        buffer_(buffer),
        exchange_(exchange),
        shards_(shards),
        token_(token),
        host_row_(host_row) {}

  Result<std::span<const float>> read() override {
    const std::span<float> row = host_row_.first(size());
    if (is_read_) return row;
    TRY(watched([&]() -> Status {
      if (shards_ != nullptr) TRY(shards_->fetch(token_));
      return device_.read(buffer_, {token_, token_ + 1}, {0, size()}, row);
    }));
    is_read_ = true;
    return row;
  }

  bool has_failed() const override { return !fault_.ok(); }

  Status hand_to(const LogitsSink& sink) {
    Status taken = sink(*this);
    exchange_.leave_out(monotonic_seconds() - idle_since_);
    TRY(fault_);
    return taken;
  }

 private:
  Result<std::vector<RowSummary>> ask_device(std::span<const LogitsQuery> queries) override {
    return watched([&] {
      return shards_ != nullptr && !shards_->has_fetched(token_)
                 ? shards_->summarize(token_, host_row_.first(size()), queries)
                 : device_.summarize_logits(buffer_, token_, size(), queries);
    });
  }

  template <class Call>
  std::invoke_result_t<Call> watched(const Call& call) {
    TRY(fault_);
    exchange_.leave_out(monotonic_seconds() - idle_since_);
    auto result = call();
    idle_since_ = monotonic_seconds();
    fault_ = result.status();
    return result;
  }

  Device& device_;
  const Buffer& buffer_;
  Exchange& exchange_;
  ShardedLogits* shards_;
  uint64_t token_;
  std::span<float> host_row_;
  bool is_read_ = false;
  Status fault_;
  double idle_since_ = monotonic_seconds();
};

std::vector<RopeAngles> ropes_of(const ModelConfig& config, uint64_t context) {
  std::vector<RopeAngles> ropes = {{config.rope, config.rope_pairs, context}};
  if (config.sliding_rope)
    ropes.emplace_back(*config.sliding_rope, config.sliding_rope_pairs, context);
  return ropes;
}

}  // namespace

// Pipelined in the layers split: the first shard starts later batches before this one returns.
Result<PassRecord> ForwardPass::run(std::span<const Batch> batches, const LogitsSink& sink) {
  exchange_.start_record();
  std::vector<size_t> starts = {0};
  for (const Batch& batch : batches)
    starts.push_back(starts.back() +
                     batch.watched.size() * batch.ids.size() * config_.residual_width());
  std::vector<float> residuals(is_first_ ? starts.back() : 0);
  const auto watched = [&](size_t i) {
    return is_first_ ? std::span(residuals).subspan(starts[i], starts[i + 1] - starts[i])
                     : std::span<float>();
  };
  size_t ahead = exchange_.batches_ahead();
  // A batch for each stage, and one for the wire, unless watched residuals would pile up.
  if (ahead != 0 && residuals.empty()) ++ahead;
  for (size_t i = 0; i < batches.size() + ahead; ++i) {
    if (i < batches.size()) TRY(run_layers(batches[i], watched(i)));
    if (i < ahead) continue;
    if (ahead != 0) TRY(fetch_watched(batches[i - ahead], watched(i - ahead)));
    TRY(emit_logits(batches[i - ahead], sink));
  }
  TRY(device_.finish());
  PassRecord record = exchange_.finish_record();
  record.residuals = std::move(residuals);
  return record;
}

Result<PassRecord> ForwardPass::begin(const Batch& batch) {
  exchange_.start_record();
  TRY(run_layers(batch));
  return exchange_.finish_record();
}

Result<PassRecord> ForwardPass::finish(const Batch& batch, const LogitsSink& sink) {
  if (sink) return emit_logits_of({&batch, 1}, sink);
  exchange_.start_record();
  TRY(exchange_.receive_residual(memory_.residual(), nullptr, batch.wanted.size()));
  TRY(device_.finish());
  return exchange_.finish_record();
}

Status ForwardPass::fetch_watched(const Batch& batch, std::span<float> watched) {
  const size_t each = batch.ids.size() * config_.residual_width();
  for (size_t i = 0; i < batch.watched.size(); ++i) {
    if (batch.watched[i] != 0)
      TRY(exchange_.fetch_residual(batch.watched[i] - 1, watched.subspan(i * each, each)));
  }
  return {};
}

Status ForwardPass::run_layers_of(std::span<const Batch> batches) {
  for (const Batch& batch : batches) TRY(run_layers(batch));
  return device_.finish();
}

Result<PassRecord> ForwardPass::emit_logits_of(std::span<const Batch> batches,
                                               const LogitsSink& sink) {
  exchange_.start_record();
  for (const Batch& batch : batches) TRY(emit_logits(batch, sink));
  TRY(device_.finish());
  return exchange_.finish_record();
}

Status ForwardPass::run_layers(const Batch& batch, std::span<float> watched) {
  if (!exchange_.takes_part()) return {};
  Step s{device_, exchange_, config_, share_, memory_, tap_, batch};
  const auto report_input_of = [&](uint64_t layer) -> Status {
    const size_t index = std::ranges::find(batch.watched, layer) - batch.watched.begin();
    if (index == batch.watched.size()) return {};
    const size_t each = watched.size() / batch.watched.size();
    return exchange_.report_residual(memory_.residual(), s.tokens(),
                                     watched.subspan(index * each, each));
  };
  s.defers_residual = !residual_blocks_.empty() && batch.watched.empty();
  const bool runs_all_to_the_end =
      !batch.watched.empty() && batch.watched.back() > s.dropping_layer;
  if (runs_all_to_the_end) s.dropping_layer = config_.layers.size();
  TRY(device_.enter(std::nullopt, 0));
  if (share_.layers.begin > s.dropping_layer) s.go_on_with_wanted();
  write_position_tables(s);
  TRY(share_.embeds
          ? embed(s)
          : exchange_.receive_residual(memory_.residual(), memory_.layer_inputs.get(), s.tokens()));
  if (share_.embeds) TRY(report_input_of(0));
  for (uint64_t layer = share_.layers.begin; layer < share_.layers.end && s.tokens() != 0;
       ++layer) {
    TRY(check_interrupt());
    TRY(exchange_.health());
    TRY(device_.enter(layer, s.tokens()));
    TRY(run_layer(layer, s));
    add_deep_embeddings(s);
    TRY(report_input_of(layer + 1));
  }
  TRY(s.complete_residual());
  if (runs_all_to_the_end && share_.layers.contains(config_.layers.size() - 1)) {
    s.dropping_layer = s.layer;
    s.drop_unwanted({});
  }
  return exchange_.send_residual(memory_.residual(), memory_.layer_inputs.get(), s.tokens());
}

Status ForwardPass::run_on_residual(const Batch& batch, Range layers) {
  Step s{device_, exchange_, config_, share_, memory_, tap_, batch};
  s.dropping_layer = config_.layers.size();
  TRY(device_.enter(std::nullopt, 0));
  write_position_tables(s);
  for (uint64_t layer = layers.begin; layer < layers.end; ++layer) {
    TRY(check_interrupt());
    TRY(device_.enter(layer, s.tokens()));
    TRY(run_layer(layer, s));
  }
  return device_.enter(std::nullopt, s.tokens());
}

// x += mixer(norm(x)); x += ffn(norm(x))
Status ForwardPass::run_layer(uint64_t layer, Step& s) {
  const LayerConfig& config = config_.layers[layer];
  s.layer = layer;
  s.weights = &weights_.layers[layer];
  const auto run_block = [&](LayerConfig::Stage stage, const auto& block, Role norm, Role post_norm,
                             TapPoint normed) {
    if (memory_.streams) {
      const bool mixes = stage == LayerConfig::mixing;
      s.memory = &memory_.layers[layer][mixes ? LayerConfig::merging_for_mixer
                                              : LayerConfig::merging_for_ffn];
      merge_streams(mixes ? StreamsConfig::mixer : StreamsConfig::ffn, s);
    }
    s.memory = &memory_.layers[layer][stage];
    s.norm = find_weights(s.weights->tables, norm);
    s.post_norm = config.post_norms ? &s.table(post_norm) : nullptr;
    if (memory_.normed) s.norm_apart(norm);
    Status status = s.complete_residual(s.defers_residual ? residual_blocks_[layer][stage] : 0);
    if (status.ok()) status = s.tap_norm(normed);
    if (status.ok()) status = std::visit([&](const auto& own) { return forward(own, s); }, block);
    if (status.ok() && memory_.streams) add_to_streams(s);
    return status;
  };

  s.memory = &memory_.layers[layer][LayerConfig::adding_ngrams];
  if (config.ngrams) {
    TRY(s.complete_residual());
    TRY(add_ngrams(*config.ngrams, s));
  }
  if (config.has_mixer()) {
    TRY(run_block(LayerConfig::mixing, config.mixer, Role::attention_norm,
                  Role::post_attention_norm, TapPoint::attention_norm));
  }
  s.drop_unwanted({});
  if (s.tokens() == 0) return {};
  TRY(s.tap(TapPoint::attention_residual, memory_.residual(), config_.residual_width()));

  if (config.has_ffn()) {
    TRY(run_block(LayerConfig::feeding_forward, config.ffn, Role::ffn_norm, Role::post_ffn_norm,
                  TapPoint::ffn_norm));
  }
  s.memory = &memory_.layers[layer][LayerConfig::ending];
  if (config.input_size != 0) {
    TRY(s.complete_residual());
    add_layer_input(config.input_size, s);
  }
  if (config.scales_output) {
    device_.combine(s.x(), {0, config_.d_model}, Combination::multiply,
                    {.buffer = s.table(Role::layer_scale), .is_table = true}, s.tokens());
  }
  return s.tap(TapPoint::ffn_residual, memory_.residual(), config_.residual_width());
}

// Qwen3-VL's deepstack. Other rows get -0, which changes no bit.
void ForwardPass::add_deep_embeddings(const Step& s) const {
  const uint64_t width = config_.d_model;
  std::vector<float> added;
  for (const GivenRun& run : s.batch.given) {
    if (s.layer >= run.deep_layers) continue;
    added.resize(s.tokens() * width, -0.F);
    for (size_t row = 0; row < s.tokens(); ++row) {
      if (!run.tokens.contains(s.in_batch(row))) continue;
      const size_t vector =
          (s.in_batch(row) - run.tokens.begin) * (1 + run.deep_layers) + 1 + s.layer;
      std::copy_n(&run.vectors[vector * width], width, &added[row * width]);
    }
  }
  if (added.empty()) return;
  device_.write(*memory_.projected, {0, s.tokens()}, {0, width}, added);
  device_.combine(s.x(), {0, width}, Combination::add, {*memory_.projected}, s.tokens());
}

void ForwardPass::write_position_tables(const Step& s) const {
  const std::span<const uint32_t> positions = s.positions;
  const auto write = [&](Buffer* table, std::span<const uint32_t> rows, uint64_t width,
                         const auto& fill_row) {
    if (table == nullptr) return;
    std::vector<float> values(rows.size() * width);
    for (size_t i = 0; i < rows.size(); ++i)
      fill_row(rows[i], std::span(values).subspan(i * width, width));
    device_.write(*table, {0, rows.size()}, {0, width}, values);
  };
  std::vector<uint32_t> tokens(positions.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto angles_of = [&](const RopeAngles& rope) {
    return [&, own = &rope](uint32_t token, std::span<float> row) {
      s.batch.rope_positions.empty() ? own->at(positions[token], row)
                                     : own->at(s.batch.rope_positions[s.in_batch(token)], row);
    };
  };
  write(memory_.angles.get(), tokens, 2 * config_.rope_pairs, angles_of(ropes_.front()));
  write(memory_.sliding_angles.get(), tokens, 2 * config_.sliding_rope_pairs,
        angles_of(ropes_.back()));
  for (const auto& [block, table] : memory_.block_angles) {
    std::vector<uint32_t> starts = block_ends(positions, block);
    for (uint32_t& start : starts) start = positions[start] + 1 - static_cast<uint32_t>(block);
    write(table.get(), starts, 2 * config_.rope_pairs,
          [&](uint64_t position, std::span<float> row) { ropes_.front().at(position, row); });
  }
  write(memory_.query_scales.get(), positions, 1, [&](uint64_t position, std::span<float> row) {
    const uint64_t contexts = 1 + position / config_.rope.original_context;
    row[0] =
        static_cast<float>(1 + config_.query_growth * portable::log(static_cast<double>(contexts)));
  });
}

Status ForwardPass::embed(const Step& s) {
  const Batch& batch = s.batch;
  device_.look_up(s.x(), weights_.outer.matrix(Role::embedding), batch.ids,
                  config_.embedding_scale);
  TRY(exchange_.gather_embeddings(s.x(), config_.d_model, batch.ids));
  if (config_.norms_embedding)
    device_.norm_heads(s.x(), {0, 1}, config_.d_model, nullptr, config_.norm_epsilon, s.tokens());
  for (const GivenRun& run : batch.given) {
    const uint64_t width = config_.d_model;
    std::vector<float> rows(run.tokens.size() * width);
    for (size_t i = 0; i < run.tokens.size(); ++i)
      std::copy_n(&run.vectors[i * (1 + run.deep_layers) * width], width, &rows[i * width]);
    device_.write(s.x(), run.tokens, {0, width}, rows);
  }
  TRY(s.tap(TapPoint::embedding, s.x(), config_.d_model));
  if (memory_.streams)
    device_.mix_streams({*memory_.streams, config_.streams().count, s.x(), 1}, s.tokens());
  return memory_.layer_inputs ? make_layer_inputs(weights_.outer, s) : Status();
}

// Makes s.normed() the input of the output matrix.
void ForwardPass::merge_for_output(Step& s) const {
  s.weights = &weights_.outer;
  s.memory = &memory_.output_streams;
  s.norm = find_weights(weights_.outer.tables, Role::output_norm);
  if (memory_.streams && s.tokens() != 0) merge_streams(StreamsConfig::output, s);
}

// logits = output norm(x)
Status ForwardPass::emit_logits(const Batch& batch, const LogitsSink& sink) {
  if (!share_.embeds) return {};
  TRY(exchange_.receive_residual(memory_.residual(), nullptr, batch.wanted.size()));
  TRY(device_.enter(std::nullopt, batch.wanted.size()));
  Step s{device_, exchange_, config_, share_, memory_, tap_, batch};
  s.go_on_with_wanted();
  merge_for_output(s);
  TRY(s.tap_norm(TapPoint::output_norm));
  for (uint64_t first = 0; first < batch.wanted.size(); first += logits_batch) {
    const Range tokens{first, std::min<uint64_t>(first + logits_batch, batch.wanted.size())};
    const auto compute = [&] {
      project_logits({*memory_.x, tokens, s.norm, config_.norm_epsilon});
    };
    std::optional<ShardedLogits> shards;
    if (exchange_.splits_rows()) {
      shards.emplace(exchange_, device_, *memory_.logits, tokens.size(), compute);
    } else {
      compute();
    }
    for (uint64_t i = 0; sink && i < tokens.size(); ++i) {
      TRY(DeviceLogits(device_, *memory_.logits, exchange_, shards ? &*shards : nullptr, i,
                       batch.positions[batch.wanted[first + i]], host_logits_)
              .hand_to(sink));
    }
    if (shards) TRY(is_first_ ? shards->finish() : shards->answer_requests());
  }
  return {};
}

// In this shard's columns. The cap goes over those before them too, which are not yet in use.
void ForwardPass::project_logits(const Input& input) {
  Buffer& logits = *memory_.logits;
  const Range columns = share_.rows_of(config_.vocabulary_split());
  const Projection output[] = {{logits, weights_.output()}};
  device_.project(output, input);
  if (columns.empty()) return;
  if (config_.logit_scale != 1) {
    device_.combine(logits, columns, Combination::copy, {logits, config_.logit_scale},
                    input.tokens.size());
  }
  if (config_.logit_cap != 0)
    device_.cap_logits(logits, input.tokens.size(), columns.end, config_.logit_cap);
}

void ForwardPass::find_residual_blocks(const Model& model, Precision precision) {
  for (uint64_t layer = 0; layer < config_.layers.size(); ++layer) {
    for (const LayerConfig::Stage stage : {LayerConfig::mixing, LayerConfig::feeding_forward}) {
      const uint64_t block = residual_block(model, layer, stage, precision);
      if (block == 0) continue;
      residual_blocks_.resize(config_.layers.size());
      residual_blocks_[layer][stage] = block;
    }
  }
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
      is_first_(group.rank() == 0),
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
  // A replicated output matrix adds to the whole residual.
  if (settings.only_cpus && pass->exchange_.splits_rows() &&
      pass->share_.replication == Replication::none)
    pass->find_residual_blocks(model, settings.precision);
  pass->memory_ =
      TRY(PassMemory::allocate(model.config, pass->share_, settings, device, expert_device));
  pass->weights_ = TRY(load_weights(model, pass->share_, device, expert_device, progress));
  TRY(device.finish());
  return pass;
}

}  // namespace plumb

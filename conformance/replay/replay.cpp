#include "conformance/replay/replay.h"

#include <algorithm>
#include <utility>

#include "cluster/start.h"
#include "platform/memory.h"
#include "runtime/layer_by_layer.h"
#include "runtime/shard.h"
#include "transport/in_process.h"

namespace plumb {

struct Replay::OneDevice final : Runner {
  Result<std::vector<PassRecord>> run(std::span<const Batch> batches,
                                      const LogitsSink& sink) override {
    if (!postpones && postponed.empty()) return run_now(batches, sink);
    const size_t first = postponed.size();
    postponed.insert(postponed.end(), batches.begin(), batches.end());
    if (postpones) return std::vector{PassRecord{{0}}};
    if (!postponed[first].recurrent.empty())
      postponed[first].recurrent.front().from = postponed[first - 1].recurrent.back().to;
    return run_now(std::exchange(postponed, {}), sink);
  }
  bool keeps_state() const override { return postpones || !by_layer; }
  Result<std::vector<uint64_t>> peak_memory_by_node() override {
    return std::vector{peak_memory()};
  }

  Result<std::vector<PassRecord>> run_now(std::span<const Batch> batches, const LogitsSink& sink) {
    if (!batches.empty() && !batches.back().recurrent.empty())
      last_state = batches.back().recurrent.back().to;
    if (by_layer) return by_layer->run(batches, sink);
    return std::vector{TRY(shard.run(batches, sink))};
  }
  void vary(const ModelConfig& config, Tap tap) {
    by_layer ? by_layer->vary(config, std::move(tap)) : shard.pass->vary(config, std::move(tap));
  }

  Shard shard;  // Or, for a model that is too large:
  std::optional<LayerByLayerRunner> by_layer;
  // Postponed batches run in one pass with the next, which then goes on from their last recurrent
  // state, wherever it should start.
  bool postpones = false;
  std::vector<Batch> postponed;
  uint64_t last_state = 0;  // The row of the recurrent state after the latest token.
};

namespace {

Finding needs_one_device() {
  return failure(Code::bad_usage, "this job runs Plumbline on one device of this machine", {},
                 "leave out --nodes, --workers and any -ngl but all, and name at most one device");
}

struct StateCopy {
  Buffer* buffer;
  std::vector<float> values;
};

// With room for one sequence's state.
std::vector<StateCopy> state_buffers(const ModelConfig& config, const PassMemory& memory,
                                     LeftoverState::Parts parts) {
  static_assert(size_t{DeltaNetConfig::matrices} == size_t{MambaConfig::matrices});
  const Share share = Share::whole(config);
  std::vector<StateCopy> copies;
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    if (!is_recurrent(config.layers[layer].mixer)) continue;
    const auto blocks = config.layers[layer].declare(layer, config.d_model);
    const std::vector<RowSplit>& states = blocks[LayerConfig::mixing].states;
    for (size_t i = 0; i < states.size(); ++i) {
      using enum LeftoverState::Parts;
      if (parts != all && (parts == matrices) != (i == DeltaNetConfig::matrices)) continue;
      copies.push_back({memory.layers[layer][LayerConfig::mixing].states[i].get(),
                        std::vector<float>(share.rows_of(states[i]).size())});
    }
  }
  return copies;
}

}  // namespace

std::vector<TokenId> TokenEdit::applied_to(std::span<const TokenId> ids) const {
  std::vector<TokenId> edited(ids.begin(), ids.end());
  if (dropped && *dropped < edited.size() && edited.size() > 1)
    edited.erase(edited.begin() + static_cast<ptrdiff_t>(*dropped));
  if (prepended) edited.insert(edited.begin(), *prepended);
  return edited;
}

uint64_t TokenEdit::moved(uint64_t position) const {
  if (position != 0 && (drops_last || (dropped && *dropped <= position))) --position;
  return position + (prepended ? 1 : 0);
}

Status check_one_device(const PlacementRequest& request) {
  const bool is_open = request.devices.is_auto() && !request.wants_gpu;
  if (!request.cluster && request.devices.names.size() <= 1 && !is_open) return {};
  return needs_one_device();
}

Result<std::unique_ptr<Replay>> Replay::load(const Model& model, PlacementRequest request,
                                             uint64_t context, const Progress& progress) {
  TRY(check_one_device(request));
  if (!request.context) request.context = fitted_context(model.config, context);
  Findings ignored;
  request.keeps_all_positions = true;
  request.layer_by_layer = std::max(request.layer_by_layer, LayerByLayer::if_too_large);
  if (!request.gpu_layers) request.split = Split::rows;  // So that the CPU is given no layers.
  LoadedModel loaded{TRY(plan_placement(model, request, {context}, ignored))};
  const Placement& placement = loaded.placement;
  if (placement.shares.size() > 1) return needs_one_device();
  auto runner = std::make_unique<OneDevice>();
  if (placement.layer_by_layer) {
    runner->by_layer.emplace(model, placement, progress);
  } else {
    runner->shard = TRY(Shard::load(
        model, std::move(in_process_group(1).front()), {Split::rows, {Share::whole(model.config)}},
        placement.settings(), placement.isa, placement.threads, progress, placement.backend(0)));
  }
  auto replay = std::make_unique<Replay>();
  replay->config_ = model.config;
  replay->runner_ = runner.get();
  loaded.runner = std::move(runner);
  replay->engine_ = std::make_unique<Engine>(std::move(loaded), model.config);
  TRY(model.check_weights(ignored));
  return replay;
}

Status Replay::run(std::span<const TokenId> ids, std::span<const uint64_t> wanted,
                   const RowSink& sink, const Variation* variation) {
  TRY(check_token_ids(ids, config_.vocabulary));
  if (wanted.empty()) return {};
  runner_->postponed.clear();
  const bool reuses = std::exchange(holds_plain_run_, variation == nullptr);
  runner_->vary(variation != nullptr && variation->config ? *variation->config : config_,
                variation != nullptr ? variation->tap : Tap());
  TRY(engine_->set_media(0, variation != nullptr ? MediaList(variation->media) : MediaList()));
  if (variation == nullptr) {
    const uint64_t shared = std::ranges::mismatch(ids, engine_->tokens_of(0)).in1 - ids.begin();
    return run_from(reuses ? std::min(shared, wanted.front()) : 0, ids, wanted, sink);
  }
  if (variation->leftover) return run_after(*variation->leftover, ids, wanted, sink);
  const TokenEdit& edit = variation->edit;
  std::vector<uint64_t> moved;
  for (const uint64_t position : wanted) {
    if (moved.empty() || moved.back() != edit.moved(position))
      moved.push_back(edit.moved(position));
  }
  return run_from(0, edit.applied_to(ids), moved, [&](uint64_t position, auto logits) -> Status {
    for (; !wanted.empty() && edit.moved(wanted[0]) == position; wanted = wanted.subspan(1)) {
      TRY(sink(wanted[0], logits));
    }
    return {};
  });
}

Status Replay::run_after(const LeftoverState& leftover, std::span<const TokenId> ids,
                         std::span<const uint64_t> wanted, const RowSink& sink) const {
  if (leftover.parts != LeftoverState::Parts::all || leftover.earlier.size() < leftover.reused)
    return run_with_copy_of(leftover, ids, wanted, sink);
  const WantedSnapshot where_they_part[] = {{leftover.reused}};
  const Feed earlier[] = {{0, 0, leftover.earlier, {}, where_they_part}};
  runner_->postpones = true;
  const Status kept = engine_->evaluate_together(earlier, [](size_t, Logits&) { return Status(); });
  runner_->postpones = false;
  TRY(kept);
  if (engine_->resumable(0, leftover.reused) != leftover.reused || wanted.front() < leftover.reused)
    return failure(Code::internal_error, "a replay cannot go on where its two prompts part");
  return run_from(leftover.reused, ids, wanted, sink);
}

Status Replay::run_with_copy_of(const LeftoverState& leftover, std::span<const TokenId> ids,
                                std::span<const uint64_t> wanted, const RowSink& sink) const {
  if (runner_->by_layer)
    return note(Code::insufficient_memory, "a model that runs layer by layer keeps no state");
  if (leftover.earlier.empty() || leftover.reused == 0 || wanted.front() < leftover.reused)
    return failure(Code::internal_error, "a replay has no state to copy, or none to replace");
  Device& device = *runner_->shard.device;
  std::vector<StateCopy> copies =
      state_buffers(config_, runner_->shard.pass->memory(), leftover.parts);
  const auto row_after = [&](std::span<const TokenId> tokens) -> Result<Range> {
    TRY(engine_->evaluate(tokens, 0, {}, sink));
    return Range{runner_->last_state, runner_->last_state + 1};
  };
  const Range from = TRY(row_after(leftover.earlier));
  for (StateCopy& copy : copies)
    TRY(device.read(*copy.buffer, from, {0, copy.values.size()}, copy.values));
  const Range to = TRY(row_after(ids.first(leftover.reused)));
  for (const StateCopy& copy : copies)
    device.write(*copy.buffer, to, {0, copy.values.size()}, copy.values);
  return run_from(leftover.reused, ids, wanted, sink);
}

Status Replay::run_from(uint64_t start, std::span<const TokenId> ids,
                        std::span<const uint64_t> wanted, const RowSink& sink) const {
  const WantedSnapshot before_wanted[] = {{wanted.front()}};
  const Feed feed[] = {
      {0, start, ids.first(wanted.back() + 1).subspan(start), wanted, before_wanted}};
  return engine_->evaluate_together(feed, [&](size_t, Logits& logits) -> Status {
    return sink(logits.position(), TRY(logits.read()));
  });
}

}  // namespace plumb

#include "runtime/engine.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "platform/process.h"

namespace plumb {
namespace {

Status check_finite(uint64_t position, std::span<const float> logits) {
  constexpr uint32_t exponent = 0x7F800000;
  uint32_t count = 0;
  for (const float logit : logits) count += (std::bit_cast<uint32_t>(logit) & exponent) == exponent;
  if (count == 0) return {};
  return failure(Code::non_finite_activation, "the model's output holds NaN or infinity",
                 {{"position", position}, {"non_finite_logits", count}});
}

}  // namespace

Status check_token_ids(std::span<const TokenId> ids, uint64_t vocabulary) {
  const auto bad = std::ranges::find_if(ids, [&](TokenId id) { return id >= vocabulary; });
  if (bad == ids.end()) return {};
  return failure(Code::token_out_of_range, "a token id is outside the model's vocabulary",
                 {{"token", *bad}, {"index", bad - ids.begin()}, {"vocabulary", vocabulary}});
}

Result<std::unique_ptr<Engine>> Engine::create(const Model& model, const Placement& placement,
                                               const Progress& progress) {
  return std::make_unique<Engine>(TRY(load_here(model, placement, progress)),
                                  model.shape.vocabulary);
}

Engine::Engine(LoadedModel loaded, uint64_t vocabulary, Notify notify, Recovery recovery)
    : loaded_(std::move(loaded)),
      vocabulary_(vocabulary),
      notify_(std::move(notify)),
      recovery_(std::move(recovery)) {}

Status Engine::evaluate(std::span<const TokenId> ids, uint64_t start,
                        std::span<const uint64_t> wanted, const LogitsSink& sink) {
  TRY(unrecovered_);
  TRY(check_token_ids(ids, vocabulary_));
  if (start > cached_) {
    return failure(Code::internal_error, "a pass would leave a gap in the cache",
                   {{"start", start}, {"cached", cached_}});
  }
  if (start + ids.size() > placement().context) {
    return failure(Code::context_overflow, "the input is longer than the context",
                   {{"tokens", start + ids.size()}, {"context", placement().context}});
  }
  cached_ = start;
  tokens_.resize(start);
  tokens_.insert(tokens_.end(), ids.begin(), ids.end());
  size_t given = 0;
  const LogitsSink checked = [&](uint64_t position, std::span<const float> logits) -> Status {
    TRY(check_finite(position, logits));
    ++given;
    return sink(position, logits);
  };
  for (Status status = catch_up(wanted, checked); !status.ok();) {
    TRY(recover_from(status));
    status = catch_up(wanted.subspan(given), checked);
  }
  if (notify_ && ids.size() == 1 && placement().nodes.size() > 1) {
    if (auto slow = slowdown_.add(timing_, start, placement().node_names()))
      notify_(std::move(*slow));
  }
  return {};
}

// The stages of the layers split all work at once only if a prompt is cut into several batches.
uint64_t Engine::tokens_per_batch(uint64_t tokens) const {
  constexpr uint64_t fewest = 48;  // Smaller batches would slow the kernels down.
  const uint64_t stages = placement().split == Split::layers ? placement().shares.size() : 1;
  if (stages == 1) return placement().batch;
  return std::min(placement().batch, std::max(fewest, round_up(tokens / (4 * stages), 8)));
}

Status Engine::catch_up(std::span<const uint64_t> wanted, const LogitsSink& sink) {
  const uint64_t per_batch = tokens_per_batch(tokens_.size() - cached_);
  timing_ = {};
  while (cached_ < tokens_.size()) {
    const double began = monotonic_seconds();
    std::vector<Batch> batches;
    uint64_t at = cached_;
    while (at < tokens_.size() && batches.size() < Runner::most_batches) {
      const auto ids = std::span(tokens_).subspan(at, std::min(per_batch, tokens_.size() - at));
      batches.push_back(batch_at(at, ids, wanted));
      at += ids.size();
    }
    const std::vector<PassRecord> records = TRY(loaded_.runner->run(batches, sink));
    cached_ = at;
    timing_.add(account_for(records, placement().split, monotonic_seconds() - began));
  }
  return {};
}

// The bits do not depend on the placement, so a cache that is filled again holds what the lost one
// held.
Status Engine::recover_from(const Status& failure) {
  const Code code = failure.finding().code;
  if (!recovery_ || (code != Code::worker_lost && code != Code::bad_message)) return failure;
  loaded_.runner.reset();
  cached_ = 0;
  slowdown_ = {};
  Result<LoadedModel> loaded = recovery_(failure.finding());
  unrecovered_ = loaded.status();
  if (loaded.ok()) loaded_ = loaded.take();
  return unrecovered_;
}

Result<std::vector<uint64_t>> Engine::peak_memory_by_node() {
  TRY(unrecovered_);
  return loaded_.runner->peak_memory_by_node();
}

Status Engine::evaluate_all(std::span<const TokenId> ids, uint64_t start, const LogitsSink& sink) {
  std::vector<uint64_t> all(ids.size());
  std::iota(all.begin(), all.end(), start);
  return evaluate(ids, start, all, sink);
}

Status Engine::evaluate_last(std::span<const TokenId> ids, uint64_t start, const LogitsSink& sink) {
  const uint64_t last[] = {start + ids.size() - 1};
  return evaluate(ids, start, last, sink);
}

}  // namespace plumb

#include "runtime/engine.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "platform/process.h"

namespace plumb {

Status check_finite(uint64_t position, std::span<const float> logits) {
  constexpr uint32_t exponent = 0x7F800000;
  uint32_t count = 0;
  for (const float logit : logits) count += (std::bit_cast<uint32_t>(logit) & exponent) == exponent;
  if (count == 0) return {};
  return failure(Code::non_finite_activation, "the model's output holds NaN or infinity",
                 {{"position", position}, {"non_finite_logits", count}});
}

Status check_token_ids(std::span<const TokenId> ids, uint64_t vocabulary) {
  const auto bad = std::ranges::find_if(ids, [&](TokenId id) { return id >= vocabulary; });
  if (bad == ids.end()) return {};
  return failure(Code::token_out_of_range, "a token id is outside the model's vocabulary",
                 {{"token", *bad}, {"index", bad - ids.begin()}, {"vocabulary", vocabulary}});
}

Status check_context(uint64_t tokens, uint64_t context) {
  if (tokens <= context) return {};
  return failure(Code::context_overflow, "the input is longer than the context",
                 {{"tokens", tokens}, {"context", context}});
}

Result<std::unique_ptr<Engine>> Engine::create(const Model& model, const Placement& placement,
                                               const Progress& progress) {
  LoadedModel loaded = TRY(load_here(model, placement, progress));
  Findings doubts;
  TRY(model.check_weights(doubts));
  return std::make_unique<Engine>(std::move(loaded), model.config.vocabulary);
}

Engine::Engine(LoadedModel loaded, uint64_t vocabulary, Notify notify, Recovery recovery)
    : loaded_(std::move(loaded)),
      vocabulary_(vocabulary),
      notify_(std::move(notify)),
      recovery_(std::move(recovery)),
      sequences_(placement().sequences) {}

Status Engine::evaluate(std::span<const TokenId> ids, uint64_t start,
                        std::span<const uint64_t> wanted, const LogitsSink& sink) {
  const Feed only[] = {{0, start, ids, wanted}};
  return evaluate_together(only, [&](size_t, uint64_t position, std::span<const float> logits) {
    const Status finite = check_finite(position, logits);
    return finite.ok() ? sink(position, logits) : finite;
  });
}

Status Engine::check(const Feed& feed) const {
  TRY(check_token_ids(feed.ids, vocabulary_));
  const uint64_t held = sequences_.at(feed.sequence).tokens.size();
  if (feed.start > held) {
    return failure(Code::internal_error, "a pass would leave a gap in the cache",
                   {{"start", feed.start}, {"cached", held}});
  }
  return check_context(feed.start + feed.ids.size(), placement().context);
}

Status Engine::evaluate_together(std::span<const Feed> feeds, const FeedSink& sink) {
  TRY(unrecovered_);
  for (const Feed& feed : feeds) TRY(check(feed));
  for (const Feed& feed : feeds) {
    Held& held = sequences_[feed.sequence];
    held.cached = std::min(held.cached, feed.start);
    held.tokens.resize(feed.start);
    held.tokens.insert(held.tokens.end(), feed.ids.begin(), feed.ids.end());
  }
  std::vector<Feed> owed(feeds.begin(), feeds.end());  // So that a retry repeats no logits.
  size_t next = 0;
  const LogitsSink route = [&](uint64_t position, std::span<const float> logits) {
    while (owed[next].wanted.empty()) ++next;
    owed[next].wanted = owed[next].wanted.subspan(1);
    return sink(next, position, logits);
  };
  for (Status status = catch_up(owed, route); !status.ok(); status = catch_up(owed, route)) {
    const Status recovered = recover_from(status);
    if (recovered.ok()) continue;
    for (Held& held : sequences_) held.tokens.resize(held.cached);
    return recovered;
  }
  const bool is_one_token = feeds.size() == 1 && feeds[0].ids.size() == 1;
  if (notify_ && is_one_token && placement().nodes.size() > 1) {
    if (auto slow = slowdown_.add(timing_, feeds[0].start, placement().node_names()))
      notify_(std::move(*slow));
  }
  return {};
}

void Engine::set_input_embeddings(uint64_t start, std::vector<float> vectors, uint64_t width) {
  given_.positions = {start, start + vectors.size() / width};
  given_.width = width;
  given_.vectors = std::move(vectors);
}

Status Engine::health() {
  TRY(unrecovered_);
  const Status status = loaded_.runner->health();
  return status.ok() ? status : recover_from(status);
}

// Pipeline parallelism keeps all stages busy only if a prompt is cut into several batches.
uint64_t Engine::tokens_per_batch(uint64_t tokens) const {
  constexpr uint64_t fewest = 48;  // Smaller batches would slow the kernels down.
  const uint64_t stages = placement().split == Split::layers ? placement().shares.size() : 1;
  const uint64_t most = placement().settings().batch;
  if (stages == 1) return most;
  return std::min(most, std::max(fewest, round_up(tokens / (4 * stages), 8)));
}

// Moves the first `count` tokens of `feed` into `batch`.
void Engine::add_to(Batch& batch, Feed& feed, uint64_t count) const {
  const uint64_t first = std::max(feed.start, given_.positions.begin);
  const uint64_t end = std::min(feed.start + count, given_.positions.end);
  if (feed.sequence == 0 && first < end) {
    const auto from = given_.vectors.begin() + (first - given_.positions.begin) * given_.width;
    batch.first_given = static_cast<uint32_t>(batch.ids.size() + first - feed.start);
    batch.given.assign(from, from + (end - first) * given_.width);
  }
  batch.add(feed.sequence, feed.start, feed.ids.first(count), feed.wanted);
  feed.start += count;
  feed.ids = feed.ids.subspan(count);
}

// Runs every token of the feeds' sequences that is not yet in the KV cache.
Status Engine::catch_up(std::vector<Feed> feeds, const LogitsSink& sink) {
  uint64_t left = 0;
  for (Feed& feed : feeds) {
    const Held& held = sequences_[feed.sequence];
    feed.start = held.cached;
    feed.ids = std::span(held.tokens).subspan(held.cached);
    left += feed.ids.size();
  }
  const uint64_t per_batch = tokens_per_batch(left);
  timing_ = {};
  for (auto feed = feeds.begin(); left != 0;) {
    const double began = monotonic_seconds();
    std::vector<Batch> batches;
    while (left != 0 && batches.size() < Runner::most_batches) {
      Batch& batch = batches.emplace_back();
      while (left != 0 && batch.ids.size() < per_batch) {
        while (feed->ids.empty()) ++feed;
        const uint64_t count = std::min<uint64_t>(feed->ids.size(), per_batch - batch.ids.size());
        add_to(batch, *feed, count);
        left -= count;
      }
      if (!batch.given.empty()) break;  // Embeddings are large: send one batch of them at a time.
    }
    const std::vector<PassRecord> records = TRY(loaded_.runner->run(batches, sink));
    for (const Feed& each : feeds) sequences_[each.sequence].cached = each.start;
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
  for (Held& held : sequences_) held.cached = 0;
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

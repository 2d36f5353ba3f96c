#include "runtime/engine.h"

#include <algorithm>
#include <numeric>

#include "platform/process.h"

namespace plumb {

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
  return std::make_unique<Engine>(std::move(loaded), model.config);
}

Engine::Engine(LoadedModel loaded, const ModelConfig& config, Notify notify, Recovery recovery)
    : loaded_(std::move(loaded)),
      vocabulary_(config.vocabulary),
      d_model_(config.d_model),
      layers_(config.layers.size()),
      has_rope_axes_(!config.rope.axes.empty()),
      has_experts_(config.has_experts()),
      notify_(std::move(notify)),
      recovery_(std::move(recovery)),
      needs_(config),
      states_({needs_, placement().settings()}),
      tokens_(placement().sequences),
      media_(placement().sequences) {}

uint64_t Engine::resumable(uint32_t sequence, uint64_t position) const {
  return states_.resumable(sequence, position);
}

uint64_t Engine::resume(uint32_t to, uint32_t from, uint64_t position) {
  const uint64_t reached = states_.resume(to, from, resumable(from, position));
  if (to != from) {
    tokens_[to] = tokens_[from];
    media_[to] = media_[from];
  }
  tokens_[to].resize(reached);
  return reached;
}

Status Engine::evaluate(std::span<const TokenId> ids, uint64_t start,
                        std::span<const uint64_t> wanted, const RowSink& sink) {
  const Feed only[] = {{0, start, ids, wanted}};
  return evaluate_together(only, [&](size_t, Logits& logits) -> Status {
    const std::span<const float> row = TRY(logits.read());
    TRY(check_finite(logits.position(), row));
    return sink(logits.position(), row);
  });
}

Status Engine::check(const Feed& feed) const {
  TRY(check_token_ids(feed.ids, vocabulary_));
  const uint64_t held = tokens_.at(feed.sequence).size();
  if (feed.start > held) {
    return failure(Code::internal_error, "a pass would leave a gap in the cache",
                   {{"start", feed.start}, {"cached", held}});
  }
  if (!uncuttable_at(media_[feed.sequence], feed.start + feed.ids.size()).empty())
    return failure(Code::internal_error, "a pass would end within an image that is read whole");
  return check_context(feed.start + feed.ids.size(), placement().context);
}

void Engine::take_tokens(const Feed& feed) {
  const uint32_t sequence = feed.sequence;
  states_.resume(sequence, sequence, feed.start);
  for (const WantedSnapshot& wanted : feed.snapshots) states_.want_snapshot(sequence, wanted);
  if (feed.guesses_from)
    states_.want_snapshot(sequence, {*feed.guesses_from, SnapshotKind::guesses});
  tokens_[sequence].resize(feed.start);
  tokens_[sequence].insert(tokens_[sequence].end(), feed.ids.begin(), feed.ids.end());
}

// Every token of the feed's sequence that is not yet in its state.
Feed Engine::lacking_part(Feed feed) const {
  feed.start = states_.length(feed.sequence);
  feed.ids = std::span(tokens_[feed.sequence]).subspan(feed.start);
  return feed;
}

bool Engine::needs_rope_positions(std::span<const Feed> feeds) const {
  return has_rope_axes_ && std::ranges::any_of(feeds, [&](const Feed& feed) {
           return !media_[feed.sequence].empty();
         });
}

Status Engine::evaluate_together(std::span<const Feed> feeds, const FeedSink& sink) {
  TRY(drop_all_queued());
  return run_alone(feeds, sink);
}

// Requires that no queued pass has begun.
Status Engine::run_alone(std::span<const Feed> feeds, const FeedSink& sink) {
  for (const Feed& feed : feeds) TRY(check(feed));
  for (const Feed& feed : feeds) take_tokens(feed);
  std::vector<Feed> owed(feeds.begin(), feeds.end());  // So that a retry repeats no logits.
  size_t next = 0;
  const LogitsSink route = [&](Logits& logits) {
    while (owed[next].wanted.empty()) ++next;
    Status taken = sink(next, logits);
    if (!logits.has_failed()) owed[next].wanted = owed[next].wanted.subspan(1);
    return taken;
  };
  for (Status status = try_pass(owed, route); !status.ok(); status = try_pass(owed, route)) {
    const Status recovered = recover_from(status);
    if (recovered.ok()) continue;
    for (const Feed& feed : feeds) tokens_[feed.sequence].resize(feed.start);
    return recovered;
  }
  const bool is_one_token = feeds.size() == 1 && feeds[0].ids.size() == 1;
  if (notify_ && is_one_token && placement().nodes.size() > 1) {
    if (auto slow = slowdown_.add(timing_, feeds[0].start, placement().node_names()))
      notify_(std::move(*slow));
  }
  return {};
}

Status Engine::set_media(uint32_t sequence, MediaList media) {
  for (const PlacedMedia& each : media) {
    const Media& item = *each.media;
    if (item.tokens == 0 || item.deep_layers > layers_ ||
        item.vectors.size() != item.tokens * (1 + item.deep_layers) * d_model_) {
      return failure(
          Code::projector_mismatch, "the projector's vectors do not fit the model",
          {{"values", item.vectors.size()}, {"tokens", item.tokens}, {"width", d_model_}});
    }
    if (item.sight != Sight::causal && item.tokens > placement().settings().batch) {
      return failure(Code::bad_usage, "this model reads an image in one batch, which is too small",
                     {{"tokens", item.tokens}, {"batch", placement().settings().batch}},
                     "raise --batch to " + std::to_string(item.tokens));
    }
  }
  const uint64_t agreed = first_difference(media_[sequence], media);
  if (agreed < states_.length(sequence)) states_.resume(sequence, sequence, agreed);
  media_[sequence] = std::vector(media.begin(), media.end());
  return {};
}

void Engine::watch_residuals(std::vector<uint32_t> layers, ResidualSink sink) {
  watched_ = std::move(layers);
  residual_sink_ = std::move(sink);
}

Status Engine::health() {
  TRY(unrecovered_);
  const Status status = loaded_.runner->health();
  return status.ok() ? status : recover_from(status);
}

// Pipeline parallelism keeps all stages busy only if a prompt is cut into several batches. The root
// idles from its last batch on, so they shrink towards the end, as fast as the last stage can catch
// up: it is the lightest, since few tokens go through all of the last layer.
uint64_t Engine::tokens_per_batch(uint64_t tokens, uint64_t left) const {
  constexpr uint64_t fewest = 48;  // Every batch reads the weights again.
  constexpr uint64_t in_the_last = 32;
  constexpr uint64_t fewest_in_the_first = 24;
  const uint64_t stages = placement().split == Split::layers ? placement().shares.size() : 1;
  const uint64_t most = placement().settings().batch;
  if (stages == 1 || most <= fewest) return most;
  const uint64_t even = std::min(most, std::max(fewest, round_up(tokens / (4 * stages), 8)));
  // GPUs and experts lose more by a small batch than the pipeline gains, and watched batches go
  // only a few at a time.
  if (placement().any_gpu || has_experts_ || !watched_.empty()) return even;
  for (uint64_t after = 0;;) {
    const uint64_t size = std::min({most, even * 5 / 4, in_the_last + after / 32 * 4});
    if (after + size + fewest_in_the_first > left) return std::min(most, left - after);
    after += size;
  }
}

uint64_t Engine::most_with_media(uint32_t sequence, uint64_t per_batch) const {
  constexpr uint64_t most_given_values = 6 << 20;  // They have to fit a message to a worker.
  for (const PlacedMedia& each : media_[sequence])
    per_batch = std::min(
        per_batch, divide_up(most_given_values, each.media->vectors.size() / each.media->tokens));
  return per_batch;
}

// 0 if the next tokens have to start a batch of their own.
uint64_t Engine::tokens_that_fit(const Batch& batch, const Feed& feed, uint64_t per_batch) const {
  const MediaList media = media_[feed.sequence];
  per_batch = most_with_media(feed.sequence, per_batch);
  const uint64_t room = per_batch - std::min<uint64_t>(per_batch, batch.ids.size());
  const uint64_t end = feed.start + std::min<uint64_t>(feed.ids.size(), room);
  const Range together = uncuttable_at(media, end);
  if (together.empty()) return end - feed.start;
  if (together.begin > feed.start) return together.begin - feed.start;
  return batch.ids.empty() ? together.end - feed.start : 0;
}

// Moves the first `count` tokens of `feed` into `batch`.
void Engine::add_to(Batch& batch, Feed& feed, uint64_t count, bool with_rope_positions) {
  const MediaList media = media_[feed.sequence];
  batch.add(feed.start, feed.ids.first(count), feed.wanted);
  add_media(media, {feed.start, feed.start + count}, batch);
  for (uint64_t i = 0; with_rope_positions && i < count; ++i)
    batch.rope_positions.push_back(rope_position_of(media, feed.start + i));
  states_.extend(feed.sequence, count, batch);
  feed.start += count;
  feed.ids = feed.ids.subspan(count);
}

Status Engine::report_residuals(std::span<const Batch> batches, std::span<const WatchedRun> runs,
                                std::span<const float> residuals) const {
  uint64_t tokens = 0;
  for (const Batch& batch : batches) tokens += batch.ids.size();
  const uint64_t width = residuals.size() / tokens / watched_.size();
  for (const Batch& batch : batches) {
    for (uint64_t row = 0; row < batch.ids.size(); runs = runs.subspan(1)) {
      WatchedRun run = runs.front();
      for (size_t i = 0; i < watched_.size(); ++i) {
        run.layers.push_back(
            residuals.subspan((i * batch.ids.size() + row) * width, run.positions.size() * width));
      }
      TRY(residual_sink_(run));
      row += run.positions.size();
    }
    residuals = residuals.subspan(watched_.size() * batch.ids.size() * width);
  }
  return {};
}

Status Engine::catch_up(std::vector<Feed> feeds, const LogitsSink& sink) {
  uint64_t tokens = 0;
  for (Feed& feed : feeds) {
    feed = lacking_part(feed);
    tokens += feed.ids.size();
  }
  uint64_t left = tokens;
  const bool with_rope_positions = needs_rope_positions(feeds);
  const bool in_one_pass = !loaded_.runner->keeps_state();
  // Residuals are large, so just enough batches go together to keep all stages busy.
  const size_t most_batches =
      watched_.empty()
          ? Runner::most_batches
          : std::min(Runner::most_batches,
                     placement().split == Split::layers ? 2 * placement().shares.size() : 1);
  timing_ = {};
  for (auto feed = feeds.begin(); left != 0;) {
    const double began = monotonic_seconds();
    std::vector<Batch> batches;
    std::vector<WatchedRun> runs;
    while (left != 0 && (in_one_pass || batches.size() < most_batches)) {
      Batch& batch = batches.emplace_back();
      batch.watched = watched_;
      const uint64_t per_batch = tokens_per_batch(tokens, left);
      while (left != 0) {
        while (feed->ids.empty()) ++feed;
        const uint64_t count = tokens_that_fit(batch, *feed, per_batch);
        if (count == 0) break;
        runs.push_back({feed->sequence, {feed->start, feed->start + count}});
        add_to(batch, *feed, count, with_rope_positions);
        left -= count;
      }
      // Embeddings are large: send one batch of them at a time.
      if (!batch.given.empty() && !in_one_pass) break;
    }
    const std::vector<PassRecord> records = TRY(loaded_.runner->run(batches, sink));
    timing_.add(account_for(records, placement().split, monotonic_seconds() - began));
    if (!watched_.empty()) TRY(report_residuals(batches, runs, records.front().residuals));
  }
  return {};
}

// A pass that fails or throws leaves some layers ahead of others, so its sequences start afresh.
Status Engine::try_pass(const std::vector<Feed>& feeds, const LogitsSink& sink) {
  const auto clear_states = [&] {
    for (const Feed& feed : feeds) states_.clear(feed.sequence);
  };
  try {
    Status status = catch_up(feeds, sink);
    if (!status.ok() || !loaded_.runner->keeps_state()) clear_states();
    return status;
  } catch (...) {
    clear_states();
    throw;
  }
}

// The bits do not depend on the placement, so a cache that is filled again holds what the lost one
// held.
Status Engine::recover_from(const Status& failure) {
  const Code code = failure.finding().code;
  if (!recovery_ || (code != Code::worker_lost && code != Code::bad_message)) return failure;
  loaded_.runner.reset();
  for (QueuedPass& pass : queue_) pass.batch.reset();
  slowdown_ = {};
  Result<LoadedModel> loaded = recovery_(failure.finding());
  unrecovered_ = loaded.status();
  if (loaded.ok()) loaded_ = loaded.take();
  states_.clear_all({needs_, placement().settings()});
  return unrecovered_;
}

Result<std::vector<uint64_t>> Engine::peak_memory_by_node() {
  TRY(drop_all_queued());
  return loaded_.runner->peak_memory_by_node();
}

Status Engine::evaluate_all(std::span<const TokenId> ids, uint64_t start, const RowSink& sink) {
  std::vector<uint64_t> all(ids.size());
  std::iota(all.begin(), all.end(), start);
  return evaluate(ids, start, all, sink);
}

Status Engine::evaluate_last(std::span<const TokenId> ids, uint64_t start, const RowSink& sink) {
  const uint64_t last[] = {start + ids.size() - 1};
  return evaluate(ids, start, last, sink);
}

}  // namespace plumb

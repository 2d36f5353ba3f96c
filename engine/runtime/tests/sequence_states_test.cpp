// Batches are played on a mock of a shard's memory, in which each position and each recurrent state
// holds a hash of all tokens up to there. Whatever a token reads has to be its own sequence's.
#include "runtime/state/sequence_states.h"

#include <gtest/gtest.h>

#include <map>

#include "base/random.h"

namespace plumb {
namespace {

using Prefixes = std::vector<uint64_t>;  // The hash at each position.

StateCapacity capacity_for(bool recurrent, uint64_t window, const PassSettings& settings) {
  ModelNeeds needs({});
  needs.has_full_attention = true;
  needs.window = window;
  needs.state_floats = recurrent ? 1 : 0;
  return {needs, settings};
}

class MockShard {
 public:
  explicit MockShard(uint64_t window) : window_(window) {}

  // `texts` has the sequence of each run. Returns how many reads were wrong.
  size_t play(const Batch& batch, const std::vector<const Prefixes*>& texts) {
    std::vector<const Prefixes*> by_token;
    for (size_t run = 0; run < texts.size(); ++run)
      by_token.resize(batch.full.tables.runs[run].tokens.end, texts[run]);
    return play_pages(batch, batch.full, by_token, UINT32_MAX, full_) +
           play_pages(batch, batch.sliding, by_token, window_, sliding_) +
           play_states(batch, by_token);
  }

 private:
  using Pages = std::map<uint32_t, std::array<uint64_t, page_positions>>;

  static size_t play_pages(const Batch& batch, const PagedAccess& access,
                           const std::vector<const Prefixes*>& texts, uint64_t window,
                           Pages& pages) {
    for (const PageCopy copy : access.copies) pages[copy.to] = pages.at(copy.from);
    const auto cell = [&](const CachedRun& run, uint64_t position) -> uint64_t& {
      return pages[access.tables.pages.at(run.table + position / page_positions)]
                  [position % page_positions];
    };
    for (const CachedRun& run : access.tables.runs) {
      for (uint64_t token = run.tokens.begin; token < run.tokens.end; ++token)
        cell(run, batch.positions[token]) = texts[token]->at(batch.positions[token]);
    }
    size_t wrong = 0;
    for (const CachedRun& run : access.tables.runs) {
      const uint64_t first = batch.positions[run.tokens.begin];
      const uint64_t last = batch.positions[run.tokens.end - 1];
      for (uint64_t seen = first + 1 - std::min(first + 1, window); seen <= last; ++seen)
        wrong += cell(run, seen) != texts[run.tokens.begin]->at(seen);
    }
    return wrong;
  }

  size_t play_states(const Batch& batch, const std::vector<const Prefixes*>& texts) {
    size_t wrong = 0;
    for (const StateRun& run : batch.recurrent) {
      const Prefixes& text = *texts[run.tokens.begin];
      const uint64_t first = batch.positions[run.tokens.begin];
      wrong += (run.from ? states_.at(*run.from) : 0) != (first == 0 ? 0 : text[first - 1]);
      states_[run.to] = text[batch.positions[run.tokens.end - 1]];
    }
    return wrong;
  }

  uint64_t window_;
  Pages full_;
  Pages sliding_;
  std::map<uint32_t, uint64_t> states_;
};

void append(SequenceStates& states, uint32_t sequence, uint64_t count, Batch& batch) {
  std::span<const uint64_t> none;
  batch.add(states.length(sequence), std::vector<TokenId>(count), none);
  states.extend(sequence, count, batch);
}

void grow_to(SequenceStates& states, uint64_t length) {
  while (states.length(0) < length) {
    Batch batch;
    append(states, 0, std::min<uint64_t>(100, length - states.length(0)), batch);
  }
}

void play_at_random(bool recurrent, uint64_t window, uint64_t snapshots) {
  const PassSettings settings{.batch = 400,
                              .context = 3500,
                              .sequences = 3,
                              .snapshots = snapshots,
                              .kept_windows = snapshots / 3};
  SequenceStates states(capacity_for(recurrent, window, settings));
  MockShard shard(window);
  std::vector<Prefixes> texts(settings.sequences);
  uint64_t draws = 0;
  const auto below = [&](uint64_t end) { return random_bits(window + snapshots, draws++) % end; };
  for (int round = 0; round < 150; ++round) {
    const auto to = static_cast<uint32_t>(below(3));
    const auto from = static_cast<uint32_t>(below(3));
    const uint64_t length = texts[from].size();
    const uint64_t asked =
        length - below(1 + std::min<uint64_t>(length, below(8) == 0 ? 2000 : 20));
    const uint64_t reached = states.resume(to, from, asked);
    ASSERT_LE(reached, asked);
    texts[to] = Prefixes(texts[from].begin(), texts[from].begin() + reached);

    Batch batch;
    std::vector<const Prefixes*> running;
    for (uint32_t sequence = 0; sequence < 3; ++sequence) {
      Prefixes& text = texts[sequence];
      const uint64_t count = std::min(below(130), settings.context - text.size());
      if (count == 0) continue;
      if (below(2) == 0)
        states.want_snapshot(sequence,
                             {text.size() + below(count + 1), static_cast<SnapshotKind>(below(6))});
      for (uint64_t i = 0; i < count; ++i) text.push_back(1 + draws++);
      append(states, sequence, count, batch);
      running.push_back(&text);
    }
    ASSERT_TRUE(states.capacity().holds(batch)) << round;
    ASSERT_EQ(shard.play(batch, running), 0U) << round;
  }
}

TEST(SequenceStates, EveryTokenReadsItsOwnPrefixWithinTheReservedMemory) {
  for (const bool recurrent : {false, true}) {
    for (const uint64_t window : {0, 1, 256, 300}) {
      for (const uint64_t snapshots : {0, 1, 6}) {
        SCOPED_TRACE(testing::Message() << recurrent << " " << window << " " << snapshots);
        play_at_random(recurrent, window, snapshots);
      }
    }
  }
}

TEST(SequenceStates, ASlidingLayerGoesBackAsFarAsItHasTheWindowOrToASnapshot) {
  SequenceStates states(capacity_for(false, 64, {.batch = 100, .context = 9000}));
  EXPECT_EQ(states.capacity().sliding_pages, 4U);
  states.want_snapshot(0, {1000});
  grow_to(states, 8000);
  EXPECT_EQ(states.resumable(0, 7900), 7900U);
  EXPECT_EQ(states.resumable(0, 4000), 1000U);
  EXPECT_EQ(states.resumable(0, 500), 0U);
}

TEST(SequenceStates, SnapshotsThinOutWithAgeAndTheNewestStay) {
  SequenceStates states(capacity_for(true, 0, {.batch = 100, .context = 9000, .snapshots = 8}));
  for (uint64_t position = 256; position < 8000; position += 256)
    states.want_snapshot(0, {position, SnapshotKind::page});
  states.want_snapshot(0, {7996, SnapshotKind::next_turn});
  for (const uint64_t position : {7999, 8000})
    states.want_snapshot(0, {position, SnapshotKind::prompt_end});
  grow_to(states, 8000);
  for (uint64_t guess = 8001; guess < 8100; guess += 5) {
    states.want_snapshot(0, {guess, SnapshotKind::guesses});
    grow_to(states, guess + 4);
    ASSERT_EQ(states.resumable(0, guess + 2), guess);
  }
  for (const uint64_t position : {7996, 7999, 8000})
    EXPECT_EQ(states.resumable(0, position), position);
  EXPECT_GT(states.resumable(0, 7990), 6500U);
  EXPECT_GT(states.resumable(0, 4000), 1000U);
}

TEST(SequenceStates, AWorkerRefusesPlacesOutsideItsMemory) {
  SequenceStates states(capacity_for(true, 8, {.batch = 400, .context = 512}));
  Batch sound;
  append(states, 0, 300, sound);
  ASSERT_TRUE(states.capacity().holds(sound));
  void (*const changes[])(Batch&) = {[](Batch& b) { b.full.tables.pages[1] = 2; },
                                     [](Batch& b) { b.full.tables.pages.pop_back(); },
                                     [](Batch& b) { b.full.tables.runs[0].table = UINT32_MAX; },
                                     [](Batch& b) { ++b.sliding.tables.runs[0].tokens.end; },
                                     [](Batch& b) { b.sliding.tables.runs.clear(); },
                                     [](Batch& b) { b.sliding.copies = {{0, 2}}; },
                                     [](Batch& b) { b.recurrent[0].from = 2; },
                                     [](Batch& b) { b.recurrent[0].to = 2; },
                                     [](Batch& b) { b.recurrent[0].tokens.begin = 1; }};
  for (const auto& change : changes) {
    Batch changed = sound;
    change(changed);
    EXPECT_FALSE(states.capacity().holds(changed)) << &change - changes;
  }
}

}  // namespace
}  // namespace plumb

#include "runtime/state/sequence_states.h"

#include <algorithm>
#include <cmath>

namespace plumb {
namespace {

bool is_held(const PoolRef& page) { return static_cast<bool>(page); }

// The page that position `length` goes into may be partly filled, and be another sequence's too.
void copy_on_write(std::vector<PoolRef>& table, uint64_t length, SharedPool& pool,
                   PagedAccess& access) {
  if (length % page_positions == 0 || !table.back().is_shared()) return;
  const PoolRef own(pool);
  access.copies.push_back({table.back().index(), own.index()});
  table.back() = own;
}

void add_table(const std::vector<PoolRef>& table, Range tokens, PageTables& tables) {
  tables.runs.push_back({tokens, static_cast<uint32_t>(tables.pages.size())});
  for (const PoolRef& page : table) tables.pages.push_back(page.index());
}

}  // namespace

// The pages that a sliding layer must already have for the token at `position`.
Range SequenceStates::window_pages(uint64_t position) const {
  const uint64_t first = position + 1 - std::min(position + 1, capacity_.window);
  return {first / page_positions, pages_for(position)};
}

bool SequenceStates::has_window(const State& state, uint64_t position) const {
  if (capacity_.window == 0) return true;
  const Range pages = window_pages(position);
  return std::ranges::all_of(std::span(state.sliding).subspan(pages.begin, pages.size()), is_held);
}

uint64_t SequenceStates::resumable(uint32_t sequence, uint64_t position) const {
  const State& state = sequences_[sequence];
  if (position >= state.length) return state.length;
  if (capacity_.states == 0 && has_window(state, position)) return position;
  const auto beyond = std::ranges::upper_bound(state.snapshots, position, {}, &Snapshot::position);
  return beyond == state.snapshots.begin() ? 0 : std::prev(beyond)->position;
}

uint64_t SequenceStates::resume(uint32_t to, uint32_t from, uint64_t position) {
  const uint64_t reached = resumable(from, position);
  State& state = sequences_[to];
  if (to != from) state = sequences_[from];
  state.wanted.erase(state.wanted.upper_bound(position), state.wanted.end());
  state.guesses_from.reset();
  if (reached == state.length) return reached;
  std::erase_if(state.snapshots, [&](const Snapshot& kept) { return kept.position > reached; });
  state.recurrent = state.snapshots.empty() ? PoolRef() : state.snapshots.back().state;
  for (std::vector<PoolRef>* table : {&state.full, &state.sliding}) {
    if (!table->empty()) table->resize(pages_for(reached));
  }
  return state.length = reached;
}

void SequenceStates::want_snapshot(uint32_t sequence, uint64_t position, bool before_guesses) {
  State& state = sequences_[sequence];
  const bool resumes_anywhere = capacity_.states == 0 && capacity_.window == 0;
  if (resumes_anywhere || position == 0 || position < state.length) return;
  if (position == state.length) {
    take_snapshot(state, before_guesses);
  } else if (state.wanted.insert(position).second && before_guesses) {
    state.guesses_from = position;
  }
}

void SequenceStates::take_snapshot(State& state, bool before_guesses) const {
  std::vector<Snapshot>& all = state.snapshots;
  if (!all.empty() && all.back().position == state.length) {
    all.back().before_guesses &= before_guesses;
    return;
  }
  if (before_guesses) std::erase_if(all, [](const Snapshot& kept) { return kept.before_guesses; });
  all.push_back({state.length, state.recurrent, before_guesses});
  if (all.size() > capacity_.snapshots) drop_a_snapshot(state);
}

// Without a snapshot, a prompt that branches off before the next one reruns the tokens since the
// one before. Branches are likelier near the end, so snapshots thin out with age. The newest, where
// the next turn of a conversation starts, go last.
void SequenceStates::drop_a_snapshot(State& state) {
  constexpr size_t newest = 3;
  constexpr double least_span = page_positions;
  std::vector<Snapshot>& all = state.snapshots;
  const auto position = [&](size_t i) { return static_cast<double>(all[i].position); };
  size_t dropped = 0;
  double least_worth = INFINITY;
  size_t later = 0;
  for (size_t i = all.size(); i-- > 0;) {
    if (all[i].before_guesses || ++later <= newest) continue;
    const double saved = position(i) - (i == 0 ? 0 : position(i - 1));
    const double chance = (position(i + 1) - position(i) + least_span) /
                          (static_cast<double>(state.length) - position(i) + least_span);
    if (saved * chance >= least_worth) continue;
    least_worth = saved * chance;
    dropped = i;
  }
  all.erase(all.begin() + static_cast<ptrdiff_t>(dropped));
}

// The oldest that neither the window nor a snapshot needs. The capacity leaves one, at the latest
// when no snapshot is left.
void SequenceStates::free_a_sliding_page(State& state) const {
  for (;; drop_a_snapshot(state)) {
    for (uint64_t page = 0; page < window_pages(state.length).begin; ++page) {
      const auto needs_it = [&](const Snapshot& kept) {
        return window_pages(kept.position).contains(page);
      };
      if (!state.sliding[page] || std::ranges::any_of(state.snapshots, needs_it)) continue;
      state.sliding[page] = {};
      return;
    }
  }
}

void SequenceStates::extend_recurrent(State& state, Range tokens, Batch& batch) {
  StateRun run{tokens};
  if (state.recurrent) run.from = state.recurrent.index();
  if (!state.recurrent || state.recurrent.is_shared()) state.recurrent = PoolRef(recurrent_states_);
  run.to = state.recurrent.index();
  batch.recurrent.push_back(run);
}

void SequenceStates::extend(uint32_t sequence, uint64_t tokens, Batch& batch) {
  State& state = sequences_[sequence];
  const Range rows{batch.ids.size() - tokens, batch.ids.size()};
  const uint64_t end = state.length + tokens;
  if (capacity_.full_pages != 0) {
    copy_on_write(state.full, state.length, full_pages_, batch.full);
    while (state.full.size() < pages_for(end)) state.full.emplace_back(full_pages_);
    add_table(state.full, rows, batch.full.tables);
  }
  if (capacity_.sliding_pages != 0) {
    copy_on_write(state.sliding, state.length, sliding_pages_, batch.sliding);
    while (state.sliding.size() < pages_for(end)) {
      const uint64_t held = std::ranges::count_if(state.sliding, is_held);
      if (held == capacity_.sliding_pages) free_a_sliding_page(state);
      state.sliding.emplace_back(sliding_pages_);
    }
    add_table(state.sliding, rows, batch.sliding.tables);
  }
  while (state.length < end) {
    const uint64_t stop = state.wanted.empty() ? end : std::min(end, *state.wanted.begin());
    if (capacity_.states != 0)
      extend_recurrent(state, {rows.end - (end - state.length), rows.end - (end - stop)}, batch);
    state.length = stop;
    if (state.wanted.erase(stop) != 0) take_snapshot(state, state.guesses_from == stop);
  }
}

void SequenceStates::clear(uint32_t sequence) {
  State& state = sequences_[sequence];
  State empty{.wanted = std::move(state.wanted), .guesses_from = state.guesses_from};
  for (const Snapshot& kept : state.snapshots) {
    if (!kept.before_guesses) empty.wanted.insert(kept.position);
  }
  state = std::move(empty);
}

void SequenceStates::clear_all(const StateCapacity& capacity) {
  for (uint32_t sequence = 0; sequence < sequences_.size(); ++sequence) clear(sequence);
  capacity_ = capacity;
}

}  // namespace plumb

#include "runtime/state/sequence_states.h"

#include <algorithm>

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

// For a position that is wanted for two reasons. Guesses are soon over, so the other one stays.
SnapshotKind joined(SnapshotKind a, SnapshotKind b) {
  return std::max(a, b) == SnapshotKind::guesses ? std::min(a, b) : std::max(a, b);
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
  if (reached == state.length) return reached;
  std::erase_if(state.snapshots, [&](const Snapshot& kept) { return kept.position > reached; });
  state.recurrent = state.snapshots.empty() ? PoolRef() : state.snapshots.back().state;
  for (std::vector<PoolRef>* table : {&state.full, &state.sliding}) {
    if (!table->empty()) table->resize(pages_for(reached));
  }
  return state.length = reached;
}

void SequenceStates::want_snapshot(uint32_t sequence, WantedSnapshot wanted) {
  State& state = sequences_[sequence];
  const bool resumes_anywhere = capacity_.states == 0 && capacity_.window == 0;
  if (resumes_anywhere || wanted.position == 0 || wanted.position < state.length) return;
  if (wanted.position == state.length) {
    take_snapshot(state, wanted.kind);
    return;
  }
  SnapshotKind& kind = state.wanted.try_emplace(wanted.position, wanted.kind).first->second;
  kind = joined(kind, wanted.kind);
}

void SequenceStates::take_snapshot(State& state, SnapshotKind kind) const {
  std::vector<Snapshot>& all = state.snapshots;
  if (!all.empty() && all.back().position == state.length) {
    all.back().kind = joined(all.back().kind, kind);
    return;
  }
  // It takes the place of those for earlier guesses and prompts.
  if (kind == SnapshotKind::guesses)
    std::erase_if(all, [&](const Snapshot& kept) { return kept.kind == kind; });
  for (Snapshot& kept : all) {
    if (kind >= SnapshotKind::prompt_end && kept.kind == kind && kept.position + 1 < state.length)
      kept.kind = SnapshotKind::message;
  }
  all.push_back({state.length, kind, state.recurrent});
  if (all.size() > capacity_.snapshots) drop_a_snapshot(state, all.size());
}

// The tokens that a snapshot saves over the one before it, times the odds that a prompt branches
// off between it and the next. Branches are likelier near the end, so snapshots thin out with age.
double SequenceStates::worth_of(const State& state, size_t snapshot) {
  const std::vector<Snapshot>& all = state.snapshots;
  const uint64_t position = all[snapshot].position;
  const uint64_t before = snapshot == 0 ? 0 : all[snapshot - 1].position;
  const uint64_t next = snapshot + 1 == all.size() ? state.length : all[snapshot + 1].position;
  const SnapshotKind kind = all[snapshot].kind;
  const double weight = kind == SnapshotKind::page ? 1 : kind == SnapshotKind::message ? 16 : 256;
  const double odds = weight * static_cast<double>(next - position + page_positions) /
                      static_cast<double>(state.length - position + page_positions);
  return static_cast<double>(position - before) * odds;
}

// Those for the latest prompt and guesses go only when no other is left.
void SequenceStates::drop_a_snapshot(State& state, size_t among_first) {
  const auto rank = [&](size_t i) {
    return std::pair(std::max(state.snapshots[i].kind, SnapshotKind::branch), worth_of(state, i));
  };
  size_t least = 0;
  for (size_t i = 1; i < among_first; ++i) {
    if (rank(i) < rank(least)) least = i;
  }
  state.snapshots.erase(state.snapshots.begin() + static_cast<ptrdiff_t>(least));
}

// The oldest that neither the window nor a snapshot needs. The capacity leaves one, at the latest
// when no snapshot is left behind the window.
void SequenceStates::free_a_sliding_page(State& state) const {
  const uint64_t first_live = window_pages(state.length).begin;
  while (true) {
    for (uint64_t page = 0; page < first_live; ++page) {
      const auto needs_it = [&](const Snapshot& kept) {
        return window_pages(kept.position).contains(page);
      };
      if (!state.sliding[page] || std::ranges::any_of(state.snapshots, needs_it)) continue;
      state.sliding[page] = {};
      return;
    }
    drop_a_snapshot(state, std::ranges::count_if(state.snapshots, [&](const Snapshot& kept) {
                      return window_pages(kept.position).begin < first_live;
                    }));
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
    const uint64_t stop = state.wanted.empty() ? end : std::min(end, state.wanted.begin()->first);
    if (capacity_.states != 0)
      extend_recurrent(state, {rows.end - (end - state.length), rows.end - (end - stop)}, batch);
    state.length = stop;
    if (const auto wanted = state.wanted.extract(stop)) take_snapshot(state, wanted.mapped());
  }
}

void SequenceStates::clear(uint32_t sequence) {
  State& state = sequences_[sequence];
  State empty{.wanted = std::move(state.wanted)};
  for (const Snapshot& kept : state.snapshots) empty.wanted.emplace(kept.position, kept.kind);
  state = std::move(empty);
}

void SequenceStates::clear_all(const StateCapacity& capacity) {
  for (uint32_t sequence = 0; sequence < sequences_.size(); ++sequence) clear(sequence);
  capacity_ = capacity;
}

}  // namespace plumb

#pragma once

#include <map>

#include "runtime/state/capacity.h"
#include "runtime/state/shared_pool.h"
#include "runtime/state/snapshot.h"

namespace plumb {

// The root's account of which pages and recurrent states hold each sequence. Shards keep only the
// memory; batches tell them where to read and write.
//
// Full attention can resume at any position. A sliding layer can while it still has the window
// before that position, and a recurrent one only from a saved state. A snapshot keeps both for one
// position. Sequences share what they have in common, and copy a page before they write to it.
class SequenceStates {
 public:
  explicit SequenceStates(const StateCapacity& capacity)
      : capacity_(capacity), sequences_(capacity.sequences) {}
  SequenceStates(const SequenceStates&) = delete;
  SequenceStates& operator=(const SequenceStates&) = delete;

  const StateCapacity& capacity() const { return capacity_; }
  uint64_t length(uint32_t sequence) const { return sequences_[sequence].length; }

  // The last position up to `position` from which the sequence can go on.
  uint64_t resumable(uint32_t sequence, uint64_t position) const;

  // Makes `to` a prefix of `from`, which may be the same. Returns its length: resumable().
  uint64_t resume(uint32_t to, uint32_t from, uint64_t position);

  // Asks for a snapshot once the sequence has that length. When there is no room, the one that is
  // least likely to save work goes.
  void want_snapshot(uint32_t sequence, WantedSnapshot wanted);

  // Appends the last `tokens` of `batch` to the sequence, and writes their places into the batch.
  void extend(uint32_t sequence, uint64_t tokens, Batch& batch);

  // After the memory was lost, or a pass failed. Snapshots are taken again as it is refilled.
  void clear(uint32_t sequence);
  void clear_all(const StateCapacity& capacity);

 private:
  struct Snapshot {
    uint64_t position = 0;
    SnapshotKind kind = SnapshotKind::page;
    PoolRef state;
  };
  struct State {
    uint64_t length = 0;
    std::vector<PoolRef> full;
    std::vector<PoolRef> sliding;  // With gaps behind the window.
    PoolRef recurrent;
    std::vector<Snapshot> snapshots;          // Ascending.
    std::map<uint64_t, SnapshotKind> wanted;  // Beyond `length`.
  };

  Range window_pages(uint64_t position) const;
  bool has_window(const State& state, uint64_t position) const;
  void take_snapshot(State& state, SnapshotKind kind) const;
  static double worth_of(const State& state, size_t snapshot);
  static void drop_a_snapshot(State& state, size_t among_first);
  void free_a_sliding_page(State& state) const;
  void extend_recurrent(State& state, Range tokens, Batch& batch);

  StateCapacity capacity_;
  SharedPool full_pages_;
  SharedPool sliding_pages_;
  SharedPool recurrent_states_;
  std::vector<State> sequences_;
};

}  // namespace plumb

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace plumb {

// The pending BPE merges of a piece: lowest rank first, then leftmost.
//
// One heap over millions of entries misses the cache at every step. But a merge mostly creates
// merges of higher rank, so in a long piece entries wait in buckets by rank, each sorted when it is
// reached. The heap takes only entries whose bucket has been reached already.
class MergeQueue {
 public:
  struct Entry {
    uint32_t rank = 0;
    uint32_t position = 0;
  };

  // The queue has to be empty. Every rank will be below `ranks`.
  void start(size_t symbols, uint32_t ranks);

  void push(Entry entry);
  std::optional<Entry> pop();

 private:
  std::vector<uint64_t> heap_;
  std::vector<std::vector<uint64_t>> buckets_;  // None for a short piece.
  size_t next_bucket_ = 0;
  int bucket_shift_ = 0;
  std::vector<uint64_t> sorted_;  // The bucket whose turn it is.
  size_t taken_ = 0;              // Of sorted_.
};

}  // namespace plumb

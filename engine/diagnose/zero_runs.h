#pragma once

#include "diagnose/weight_map.h"

// Runs of zero bytes. A model's own zeros align with its rows and columns; those that a disk or a
// download leaves behind do not.
namespace plumb {

// Gathers the runs of one stretch of a file, in bounded memory.
class ZeroRuns {
 public:
  ZeroRuns(const WeightMap& map, uint64_t begin) : map_(&map), seen_{begin, begin}, open_(begin) {}

  // Each takes what comes next in the file.
  void scan(std::span<const std::byte> bytes);
  void append(const ZeroRuns& next);
  void skip_to(uint64_t end);  // No run goes through the bytes that are left unread.

  Findings finish();  // Once the whole file has been taken.

 private:
  struct Suspect {
    Range bytes;
    bool certain = false;
  };

  void close_run(uint64_t end);
  void judge(Range run);
  void keep(const Suspect& suspect);

  const WeightMap* map_;
  Range seen_;
  uint64_t open_;                      // Where the zeros at the end of `seen_` begin.
  std::optional<uint64_t> first_end_;  // Where those at its start end, once they have.
  std::vector<Suspect> worst_;
  uint64_t suspects_ = 0;
  uint64_t suspect_bytes_ = 0;
};

}  // namespace plumb

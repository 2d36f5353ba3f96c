#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/sizes.h"

namespace plumb {

constexpr uint64_t page_positions = 256;
constexpr uint64_t pages_for(uint64_t positions) { return divide_up(positions, page_positions); }

// Consecutive tokens of a batch that belong to one sequence.
struct CachedRun {
  Range tokens;
  uint32_t table = 0;  // Where that sequence's page table starts in PageTables::pages.
};

struct PageCopy {
  uint32_t from = 0;
  uint32_t to = 0;
};

// Where a KV cache keeps the sequences of a batch. Entry i of a table is the page that has the
// positions from i * page_positions on. Entries behind a sliding window are not read.
struct PageTables {
  std::vector<uint32_t> pages;
  std::vector<CachedRun> runs;

  // For a cache that holds one sequence, in order.
  static PageTables of_one_sequence(std::span<const uint32_t> positions);

  // For a batch of only the ascending `tokens`.
  PageTables keeping(std::span<const uint32_t> tokens) const;
};

}  // namespace plumb

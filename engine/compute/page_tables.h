#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "base/sizes.h"

namespace plumb {

constexpr uint64_t page_positions = 256;
constexpr uint64_t pages_for(uint64_t positions) { return divide_up(positions, page_positions); }

// Where sparse attention keeps an entry for each block of positions. An entry goes with the page of
// its block's last position, so that sequences share and copy it with that.
struct EntryLayout {
  uint64_t block;

  // For a page. A power of two, so that they are whole tiles of keys or lie within one.
  uint64_t slots() const { return std::bit_ceil(divide_up(page_positions, block)); }
  uint64_t page_of(uint64_t entry) const { return ((entry + 1) * block - 1) / page_positions; }
  uint64_t first_in(uint64_t page) const { return page * page_positions / block; }
  uint64_t place_of(uint64_t entry, const uint32_t* table) const {
    return table[page_of(entry)] * slots() + entry - first_in(page_of(entry));
  }
};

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

  const uint32_t* table_of(uint64_t token) const;

  // For a batch of only the ascending `tokens`.
  PageTables keeping(std::span<const uint32_t> tokens) const;
};

}  // namespace plumb

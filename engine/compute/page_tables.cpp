#include "compute/page_tables.h"

#include <algorithm>
#include <numeric>

namespace plumb {

PageTables PageTables::of_one_sequence(std::span<const uint32_t> positions) {
  PageTables tables{std::vector<uint32_t>(std::ranges::max(positions) / page_positions + 1),
                    {{{0, positions.size()}}}};
  std::iota(tables.pages.begin(), tables.pages.end(), 0);
  return tables;
}

const uint32_t* PageTables::table_of(uint64_t token) const {
  const auto end_of = [](const CachedRun& run) { return run.tokens.end; };
  return &pages[std::ranges::upper_bound(runs, token, {}, end_of)->table];
}

PageTables PageTables::keeping(std::span<const uint32_t> tokens) const {
  const auto kept_before = [&](uint64_t token) -> uint64_t {
    return std::ranges::lower_bound(tokens, token) - tokens.begin();
  };
  PageTables kept{pages};
  for (const CachedRun& run : runs) {
    const Range rows{kept_before(run.tokens.begin), kept_before(run.tokens.end)};
    if (!rows.empty()) kept.runs.push_back({rows, run.table});
  }
  return kept;
}

}  // namespace plumb

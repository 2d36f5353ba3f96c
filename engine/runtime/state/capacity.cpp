#include "runtime/state/capacity.h"

#include <algorithm>

namespace plumb {
namespace {

// The runs lie one after another, and cover all tokens.
template <class Run>
bool covers(const std::vector<Run>& runs, uint64_t tokens) {
  uint64_t next = 0;
  for (const Run& run : runs) {
    if (run.tokens.begin != next || run.tokens.end <= next) return false;
    next = run.tokens.end;
  }
  return next == tokens;
}

bool stays_within(const PagedAccess& access, std::span<const uint32_t> positions, uint64_t pages) {
  const PageTables& tables = access.tables;
  const auto has_entries = [&](const CachedRun& run) {
    const uint32_t last = std::ranges::max(positions.subspan(run.tokens.begin, run.tokens.size()));
    return run.table + last / page_positions < tables.pages.size();
  };
  const auto exists = [&](uint32_t page) { return page < pages; };
  return covers(tables.runs, positions.size()) && std::ranges::all_of(tables.runs, has_entries) &&
         std::ranges::all_of(tables.pages, exists) && access.copies.size() <= tables.runs.size() &&
         std::ranges::all_of(access.copies,
                             [&](PageCopy copy) { return exists(copy.from) && exists(copy.to); });
}

}  // namespace

StateCapacity::StateCapacity(const ModelNeeds& needs, const PassSettings& settings)
    : sequences(settings.sequences),
      full_pages(needs.has_full_attention ? pages_for(settings.context) : 0),
      states(needs.state_floats != 0 ? 1 + settings.snapshots : 0),
      window(needs.window),
      snapshots(settings.snapshots) {
  if (window == 0) return;
  const uint64_t live = pages_for(window + settings.batch) + 1;
  const uint64_t kept = settings.kept_windows * (pages_for(window) + 1);
  sliding_pages = std::min(pages_for(settings.context), live + kept);
}

bool StateCapacity::holds(const Batch& batch) const {
  const auto has_rows = [&](const StateRun& run) {
    return run.from.value_or(0) < all_states() && run.to < all_states();
  };
  return (full_pages == 0 || stays_within(batch.full, batch.positions, sequences * full_pages)) &&
         (sliding_pages == 0 ||
          stays_within(batch.sliding, batch.positions, sequences * sliding_pages)) &&
         (states == 0 || (covers(batch.recurrent, batch.positions.size()) &&
                          std::ranges::all_of(batch.recurrent, has_rows)));
}

uint64_t snapshots_for_reuse(const ModelNeeds& needs) {
  constexpr uint64_t budget_bytes = 512 << 20;
  // Three for the latest prompt, one before guesses, and two further back.
  constexpr uint64_t fewest = 6;
  constexpr uint64_t most = 16;
  const uint64_t bytes = std::max<uint64_t>(1, needs.state_floats) * sizeof(float);
  return std::clamp(budget_bytes / bytes, fewest, most);
}

}  // namespace plumb

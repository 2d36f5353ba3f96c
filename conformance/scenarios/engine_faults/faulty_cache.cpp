#include "conformance/scenarios/engine_faults/faulty_cache.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

namespace plumb {

std::optional<CacheFault> cache_fault_named(std::string_view name) {
  constexpr std::pair<std::string_view, CacheFault> faults[] = {
      {"reuses-prefixes", CacheFault::none},
      {"reuses-nothing", CacheFault::reuses_nothing},
      {"stale-convolutions", CacheFault::stale_convolutions},
      {"stale-matrices", CacheFault::stale_matrices},
      {"snapshot-too-late", CacheFault::snapshot_too_late},
      {"snapshot-too-early", CacheFault::snapshot_too_early},
      {"branch-overwrites-parent", CacheFault::branch_overwrites_parent},
      {"overwritten-window", CacheFault::overwritten_window},
      {"shifts-after-a-deletion", CacheFault::shifts_after_a_deletion},
      {"reuse-changes-last-bits", CacheFault::last_bits_differ},
      {"ends-on-going-back", CacheFault::ends_on_going_back},
  };
  const auto* found = std::ranges::find(faults, name, [](const auto& each) { return each.first; });
  return found == std::end(faults) ? std::nullopt : std::optional(found->second);
}

void FaultyCache::clear() {
  last_.clear();
  saved_.clear();
}

Result<std::vector<float>> FaultyCache::run(const Ids& ids, const Variation* variation) {
  std::vector<float> logits;
  const RowSink keep = [&](uint64_t, std::span<const float> row) -> Status {
    logits.assign(row.begin(), row.end());
    return {};
  };
  const uint64_t last[] = {ids.size() - 1};
  TRY(replay_.run(ids, last, keep, variation));
  return logits;
}

// It resumes only at the end of an earlier prompt, and runs on in that state's own memory.
std::optional<LeftoverState> FaultyCache::from_a_saved_state(const Ids& ids) {
  Ids* state = nullptr;
  reused_ = 0;
  for (auto& [prompt, seen] : saved_) {
    if (prompt.size() >= ids.size() || !std::equal(prompt.begin(), prompt.end(), ids.begin()))
      continue;
    state = &seen;
    reused_ = prompt.size();
  }
  Ids before = state != nullptr ? *state : Ids();
  Ids after = before;
  after.insert(after.end(), ids.begin() + static_cast<ptrdiff_t>(reused_), ids.end());
  if (state != nullptr) *state = after;
  saved_[ids] = std::move(after);
  if (before.size() == reused_) return std::nullopt;
  return LeftoverState{std::move(before), reused_};
}

std::optional<LeftoverState> FaultyCache::leftover_for(const Ids& ids, const Ids& earlier) {
  if (fault_ == CacheFault::branch_overwrites_parent) return from_a_saved_state(ids);
  if (reused_ == 0 || reused_ == earlier.size()) return std::nullopt;
  LeftoverState leftover{earlier, reused_};
  if (fault_ == CacheFault::stale_convolutions) {
    leftover.parts = LeftoverState::Parts::convolutions;
  } else if (fault_ == CacheFault::stale_matrices) {
    leftover.parts = LeftoverState::Parts::matrices;
  } else if (fault_ == CacheFault::snapshot_too_late) {
    leftover.earlier.resize(reused_ + 1);
  } else if (fault_ == CacheFault::snapshot_too_early) {
    leftover.earlier.resize(reused_ - 1);
  } else {
    return std::nullopt;
  }
  return leftover;
}

// Sliding layers keep two windows in a ring, where the earlier prompt's end has replaced the keys
// and values of the reused tokens. What those tokens had computed before that stays as it was.
Result<std::vector<float>> FaultyCache::with_ring_of(const Ids& earlier, const Ids& ids) {
  std::map<std::tuple<TapPoint, uint64_t, uint64_t>, std::vector<float>> rows;
  bool records = true;
  const Tap tap = [&](const Tapped& tapped) -> Status {
    const uint64_t ring = 2 * config_.layers[tapped.layer].window();
    const bool is_cached = tapped.point == TapPoint::k_rope || tapped.point == TapPoint::v;
    if (ring == 0 || !(is_cached || tapped.point == TapPoint::attention)) return {};
    for (size_t i = 0; i < tapped.positions.size(); ++i) {
      const uint64_t position = tapped.positions[i];
      auto& row = rows[{tapped.point, tapped.layer, is_cached ? position % ring : position}];
      if (records) row.assign(tapped.row(i).begin(), tapped.row(i).end());
      if (!records && position < reused_) std::ranges::copy(row, tapped.row(i).begin());
    }
    return {};
  };
  const Variation variation{.tap = tap};
  TRY(run(earlier, &variation));
  records = false;
  return run(ids, &variation);
}

Result<std::vector<float>> FaultyCache::logits_after(const Ids& ids) {
  constexpr uint64_t fewest_worth_reusing = 12;
  const Ids earlier = std::exchange(last_, ids);
  const auto [parting, own_parting] = std::ranges::mismatch(earlier, ids);
  reused_ = std::min<uint64_t>(parting - earlier.begin(), ids.size() - 1);
  if (reused_ < fewest_worth_reusing || fault_ == CacheFault::reuses_nothing) reused_ = 0;

  const bool goes_back = reused_ != 0 && reused_ < earlier.size();
  if (fault_ == CacheFault::ends_on_going_back && goes_back) std::_Exit(1);
  if (fault_ == CacheFault::overwritten_window && goes_back) return with_ring_of(earlier, ids);
  if (fault_ == CacheFault::shifts_after_a_deletion && reused_ != 0 &&
      ids.end() - own_parting > 16 &&
      std::search(parting, earlier.end(), own_parting, ids.end() - 1) != earlier.end()) {
    reused_ = ids.size() - 1;
    Ids unedited = earlier;
    unedited.push_back(ids.back());
    return run(unedited);
  }
  const Variation stale{.leftover = leftover_for(ids, earlier)};
  std::vector<float> logits = TRY(run(ids, stale.leftover ? &stale : nullptr));
  if (fault_ == CacheFault::last_bits_differ && reused_ != 0) logits.front() += 1e-5F;
  return logits;
}

}  // namespace plumb

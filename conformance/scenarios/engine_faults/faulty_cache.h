#pragma once

#include <map>

#include "conformance/replay/replay.h"

namespace plumb {

enum class CacheFault : uint8_t {
  none,
  reuses_nothing,  // Sound too.
  stale_convolutions,
  stale_matrices,
  snapshot_too_late,
  snapshot_too_early,
  branch_overwrites_parent,
  overwritten_window,
  shifts_after_a_deletion,
  last_bits_differ,
  ends_on_going_back,
};

std::optional<CacheFault> cache_fault_named(std::string_view name);

// A prompt cache with one slot, which gives the numbers that such a fault would.
class FaultyCache {
 public:
  FaultyCache(CacheFault fault, Replay& replay, const ModelConfig& config)
      : fault_(fault), replay_(replay), config_(config) {}

  void clear();
  Result<std::vector<float>> logits_after(const std::vector<TokenId>& ids);
  uint64_t reused() const { return reused_; }  // By the last call.

 private:
  using Ids = std::vector<TokenId>;

  Result<std::vector<float>> run(const Ids& ids, const Variation* variation = nullptr);
  std::optional<LeftoverState> leftover_for(const Ids& ids, const Ids& earlier);
  std::optional<LeftoverState> from_a_saved_state(const Ids& ids);
  Result<std::vector<float>> with_ring_of(const Ids& earlier, const Ids& ids);

  CacheFault fault_;
  Replay& replay_;
  const ModelConfig& config_;
  Ids last_;
  std::map<Ids, Ids> saved_;  // For each prompt, the tokens that its saved state has really seen.
  uint64_t reused_ = 0;
};

}  // namespace plumb

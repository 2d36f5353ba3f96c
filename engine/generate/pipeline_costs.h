#pragma once

#include <span>

#include "generate/drafts/guess_controller.h"

namespace plumb {

// The time that a pass spends between the nodes, all hops together.
struct WireCost {
  double seconds = 0;
  double seconds_per_token = 0;
};

// How many passes to keep in flight in the layers split. Each reads the weights again, so more of
// them pay only while they fill time in which the slowest stage would idle. It reads no clock.
class PipelineCosts {
 public:
  PipelineCosts(size_t stages, WireCost wire) : stages_(stages), wire_(wire) {}

  size_t stages() const { return stages_; }
  void measure(uint64_t tokens, std::span<const double> seconds_by_node);

  // Into how many groups to divide sequences that run `tokens_each` in a pass.
  uint64_t groups(uint64_t sequences, double tokens_each) const;

  // How many passes of `tokens` can be under way before one has to wait for another.
  uint64_t depth(uint64_t tokens) const;

 private:
  double round_trip(double tokens) const;

  size_t stages_;
  WireCost wire_;
  CostCurve slowest_stage_{0.15};
  CostCurve all_stages_{0.15};
};

}  // namespace plumb

#include "generate/pipeline_costs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/sizes.h"

namespace plumb {

void PipelineCosts::measure(uint64_t tokens, std::span<const double> seconds_by_node) {
  if (stages_ == 1 || seconds_by_node.empty()) return;
  slowest_stage_.add(tokens, std::ranges::max(seconds_by_node));
  all_stages_.add(tokens, std::accumulate(seconds_by_node.begin(), seconds_by_node.end(), 0.0));
}

double PipelineCosts::round_trip(double tokens) const {
  return all_stages_.at(tokens) + wire_.seconds + tokens * wire_.seconds_per_token;
}

// Every sequence gets a turn once its group has gone round, and the slowest stage has served all
// groups. Sizes that have not been measured seem cheap, so they get tried.
uint64_t PipelineCosts::groups(uint64_t sequences, double tokens_each) const {
  constexpr double least_gain = 1.03;
  if (stages_ == 1 || sequences <= 1) return 1;
  if (slowest_stage_.at(1) == 0) return std::min<uint64_t>(sequences, stages_);
  uint64_t best = 1;
  double best_seconds = INFINITY;
  // One more than the stages may be on the wire.
  for (uint64_t count = 1; count <= std::min<uint64_t>(sequences, stages_ + 1); ++count) {
    const uint64_t size = divide_up(sequences, count);
    const double tokens = std::round(static_cast<double>(size) * tokens_each);
    const double seconds =
        std::max(round_trip(tokens), static_cast<double>(count) * slowest_stage_.at(tokens));
    if (seconds * least_gain >= best_seconds) continue;
    best = count;
    best_seconds = seconds;
  }
  return best;
}

uint64_t PipelineCosts::depth(uint64_t tokens) const {
  constexpr double least_idle = 0.25;  // Of the time that a pass takes on the slowest stage.
  const auto size = static_cast<double>(tokens);
  const double slowest = slowest_stage_.at(size);
  if (slowest == 0) return stages_;
  const double passes = std::ceil(round_trip(size) / slowest - least_idle);
  return static_cast<uint64_t>(std::clamp(passes, 1.0, static_cast<double>(stages_)));
}

}  // namespace plumb

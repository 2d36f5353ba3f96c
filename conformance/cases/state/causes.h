#pragma once

#include "conformance/cases/state/trials.h"

namespace plumb {

// The ways in which an engine mishandles what it keeps between requests.
enum class Staleness : uint8_t {
  not_cleared,
  not_taken_back,
  convolutions,
  matrices,
  snapshot_too_late,
  snapshot_too_early,
  overwritten_by_a_branch,
  dropped_window,
  shifted,
  unexplained,
};

Culprit culprit_of(Staleness staleness, double remaining_error);

// For a history whose numbers are beyond rounding. It plays others, and replays on the reference.
Result<Culprit> cause_of_staleness(StateRunner& runner, const History& history,
                                   const StateVerdict& verdict);

}  // namespace plumb

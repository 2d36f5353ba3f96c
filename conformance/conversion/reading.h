#pragma once

#include "base/progress.h"
#include "diagnose/inspected_model.h"
#include "runtime/placement.h"

// With no original at hand: can the model repeat a passage that it has just read? Any sound one
// can, however poor it is at other text.
namespace plumb {

struct Reading {
  std::optional<double> perplexity;  // On the repetition.
  uint64_t tokens = 0;
  std::string skipped = {};  // Why there is none.
  Findings findings = {};
};

// Goes layer by layer on the request's first device, so that memory stays bounded. If the model
// cannot, it tries the usual cures.
Result<Reading> test_reading(const InspectedModel& inspected, const PlacementRequest& request,
                             const Progress& progress);

}  // namespace plumb

#pragma once

#include <memory>
#include <vector>

#include "runtime/engine.h"

namespace plumb {

// A model on trial, the tokens that it is tried with, and the placement that cases start from.
struct Subject {
  Model model;
  std::vector<TokenId> tokens;
  PlacementRequest placement;

  // Its context is just as long as the trial, unless the user gave one.
  Result<std::unique_ptr<Engine>> start(PlacementRequest request, uint64_t positions) const {
    if (!request.context) request.context = positions;
    Findings ignored;
    const Placement chosen = TRY(choose_placement(model, request, {positions}, ignored));
    return Engine::create(model, chosen);
  }
};

}  // namespace plumb

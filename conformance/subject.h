#pragma once

#include <memory>
#include <vector>

#include "cluster/start.h"

namespace plumb {

// A model on trial, the tokens that it is tried with, and the placement that cases start from.
struct Subject {
  Model model;
  std::vector<TokenId> tokens;
  PlacementRequest placement;
  bool any_gpu = false;

  // Its context is fitted to the trial, unless the user gave one.
  Result<std::unique_ptr<Engine>> start(PlacementRequest request, uint64_t positions) const {
    if (!request.context) request.context = fitted_context(model.config, positions);
    request.use_every_node = true;
    return start_engine(model, request, {positions}, [](const Finding& /*ignored*/) {});
  }
};

}  // namespace plumb

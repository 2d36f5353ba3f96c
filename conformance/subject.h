#pragma once

#include <memory>
#include <vector>

#include "cluster/start.h"

namespace plumb {

// The model under test, its input tokens, and the placement that cases start from.
struct Subject {
  Model model;
  std::vector<TokenId> tokens;
  PlacementRequest placement;
  bool any_gpu = false;

  // The context is fitted to `positions`, unless the user gave one.
  Result<std::unique_ptr<Engine>> start(PlacementRequest request, uint64_t positions) const {
    if (!request.context) request.context = fitted_context(model.config, positions);
    request.use_every_node = true;
    return start_engine(model, request, {positions}, [](const Finding& /*ignored*/) {});
  }
};

}  // namespace plumb

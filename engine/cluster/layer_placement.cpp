#include "cluster/layer_placement.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "cluster/planner/memory_need.h"
#include "cluster/profile_backends.h"
#include "runtime/devices/self_test.h"
#include "runtime/layer_by_layer.h"

namespace plumb {
namespace {

// Of the largest stage, beside the residuals of all tokens.
MemoryNeed need_by_layer(const Problem& problem, const NodeFacts& node) {
  const ModelConfig& config = problem.config();
  const uint64_t tokens = problem.settings.context * problem.settings.sequences;
  const Layout layout = layout_by_layer(config);
  MemoryNeed most = memory_need(problem, layout, 0, node);
  most.weight_bytes = outer_weight_bytes(problem.profile.model(), tokens);
  for (size_t stage = 1; stage < layout.shares.size(); ++stage) {
    const MemoryNeed need = memory_need(problem, layout, stage, node);
    if (need.total() > most.total()) most = need;
  }
  if (!node.is_gpu()) {
    most.working_bytes +=
        tokens * (config.residual_width() + config.layer_input_width()) * sizeof(float);
  }
  return most;
}

Finding refusal_by_layer(const MemoryNeed& need, uint64_t budget) {
  const bool of_weights = need.weight_bytes + need.resident_bytes > budget;
  return failure(Code::insufficient_memory,
                 fmt::format("even layer by layer the model needs {}, and {} is available",
                             format_byte_size(need.total()), format_byte_size(budget)),
                 {{"needed_bytes", need.total()},
                  {"budget_bytes", budget},
                  {"weight_bytes", need.weight_bytes},
                  {"cache_bytes", need.cache_bytes},
                  {"working_bytes", need.working_bytes + need.resident_bytes}},
                 of_weights ? "give it more memory: the largest layer or matrix has to fit"
                            : "give it more memory, or lower --ctx or --batch");
}

}  // namespace

Result<Placement> place_layer_by_layer(const Model& model, const PlacementRequest& request,
                                       JobSize job, Findings& warnings) {
  Placement placement = TRY(settle_placement(model.config, request, job, warnings));
  placement.layer_by_layer = true;
  placement.shares = {1};
  placement.split = Split::rows;
  placement.replication = Replication::none;
  placement.gpu_layers.reset();
  const Problem problem{ModelProfile(model), placement.settings(), job};

  std::vector<Backend> backends = TRY(open_backends(request.devices, warnings));
  TRY(test_backends(backends, request.devices, model, problem.settings, warnings));
  if (backends.empty()) backends.emplace_back();
  Finding refusal;
  for (const Backend& backend : backends) {
    NodeFacts node = backend.gpu ? facts_of({&backend, 1}, request.devices, request.memory_limit,
                                            request.resident_bytes)[0]
                                 : this_node(request.memory_limit, request.resident_bytes);
    node.threads = placement.threads;
    const MemoryNeed need = need_by_layer(problem, node);
    if (const uint64_t budget = node.budget().value_or(UINT64_MAX); need.total() > budget) {
      refusal = refusal_by_layer(need, budget);
      continue;
    }
    placement.backends = {backend};
    placement.any_gpu = node.is_gpu();
    placement.nodes = {{.name = "root",
                        .threads = node.threads,
                        .memory_bytes = need.total(),
                        .device = node.device}};
    return placement;
  }
  return refusal;
}

}  // namespace plumb

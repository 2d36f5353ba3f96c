#pragma once

#include "cluster/cluster.h"
#include "cluster/planner/offload.h"
#include "runtime/engine.h"

// From a request to a running model, on one node or on the request's cluster.
namespace plumb {

inline bool has_workers(const PlacementRequest& request) {
  return request.cluster && !request.cluster->workers.empty();
}

// Whether the request involves more than this process's CPU.
inline bool needs_planning(const PlacementRequest& request) {
  return has_workers(request) || !request.devices.is_plain_cpu() || !request.tensor_split.empty();
}

struct Planning {
  Problem problem;  // Refers to the model.
  Decision decision;
  Placement placement;
  std::unique_ptr<Mesh> mesh;               // Holds the workers; null without any.
  std::vector<DecidedProblem> passed_over;  // Other ways to divide the model between GPUs and CPUs.
  std::string on_offloading;                // For a refusal: why the CPU does not take a part.

  Finding refusal() const;  // If the chosen plan does not fit.
};

// Measures the nodes and plans, without reading a weight. The chosen plan may not fit.
Result<Planning> plan_job(const Model& model, const PlacementRequest& request, JobSize job,
                          Findings& warnings);

// The placement that a start would use, on one node or several, or its refusal. Loads nothing.
Result<Placement> plan_placement(const Model& model, const PlacementRequest& request, JobSize job,
                                 Findings& warnings);

// `notify` and `progress` may be called for as long as the engine lives.
Result<std::unique_ptr<Engine>> start_engine(const Model& model, const PlacementRequest& request,
                                             JobSize job, const Notify& notify,
                                             const Progress& progress = ignore_progress);

}  // namespace plumb

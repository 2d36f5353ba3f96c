#include "cluster/local_placement.h"

#include "cluster/planner/advice.h"

namespace plumb {

Result<Placement> choose_placement(const Model& model, const PlacementRequest& request, JobSize job,
                                   Findings& warnings) {
  Placement placement = TRY(settle_placement(model.config, request, job, warnings));
  Problem problem{ModelProfile(model), placement.settings(), job};
  problem.cluster_profile.nodes = {this_node(request.memory_limit, request.resident_bytes)};
  NodeFacts& node = problem.cluster_profile.nodes.front();
  node.threads = placement.threads;
  // Shards of one process hold the weights once between them, but each has buffers of its own.
  const Layout layout = lay_out(model.config, placement.split, placement.shares);
  for (size_t shard = 1; shard < layout.shares.size(); ++shard) {
    node.resident_bytes += memory_need(problem, layout, shard, node).working_bytes;
  }
  if (placement.replication != Replication::none) {
    const Layout replicated =
        lay_out(model.config, placement.split, placement.shares, placement.replication);
    for (size_t shard = 0; shard < layout.shares.size(); ++shard) {
      node.resident_bytes += memory_need(problem, replicated, shard, node).total() -
                             memory_need(problem, layout, shard, node).total();
    }
  }
  const Plan plan = assess(problem, {0}, Split::rows, {1});
  if (!plan.fits()) return refusal_for(problem, plan);
  placement.nodes = {{node.name, node.threads, plan.nodes.front().need.total()}};
  note_idle_flags(model.config, request, placement, warnings);
  return placement;
}

}  // namespace plumb

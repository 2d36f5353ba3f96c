#pragma once

#include "cluster/planner/problem.h"

// To the planner, the devices of one process are nodes like any others.
namespace plumb {

// Their speeds and threads are left open. `memory_limit` is for all of them together.
std::vector<NodeFacts> facts_of(std::span<const Backend> backends, const DeviceRequest& request,
                                std::optional<uint64_t> memory_limit, uint64_t resident_bytes);

// Fills in `to_host`, unless the process has just its CPU.
Status measure_host_links(std::span<const Backend> backends, std::span<NodeFacts> nodes);

// Of a job in this process alone, before anything is measured.
ClusterProfile profile_of_devices(std::vector<NodeFacts> nodes, std::optional<uint64_t> threads);

// Measures the devices of such a job when the planner comes to need it, and each only once.
class DeviceTimer {
 public:
  DeviceTimer(std::span<const Backend> backends, std::string isa)
      : backends_(backends), isa_(std::move(isa)) {}

  // Fills in the speeds and links of problem.cluster_profile.
  Status measure(Problem& problem);

 private:
  Result<NodeSpeed> speed_of(const Backend& backend, const Problem& problem, const NodeFacts& node);

  std::span<const Backend> backends_;
  std::string isa_;
  std::map<std::string, NodeSpeed> speeds_;  // These two by the backend's id.
  std::map<std::string, Link> links_;
};

// `speed` follows from `speed_alone`: what shares a GPU, or the host's memory, shares its speed.
void share_speeds(std::span<NodeFacts> of_one_process);

}  // namespace plumb

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transport/link_probe.h"

namespace plumb {

struct NodeSpeed {
  double bytes_per_second = 1;     // Weights read, in generation.
  double products_per_second = 1;  // Multiply-adds, in prompt processing.
};

// To the planner, each device of each process is a node.
struct NodeFacts {
  std::string name;
  std::string host;  // Equal for nodes that share cores and memory.
  std::string cpu;
  std::string affinity;  // A launcher may give each node of a host cores of its own.
  uint64_t cores = 1;
  uint64_t threads = 0;  // 0 until the root has chosen.
  std::optional<uint64_t> memory_limit;
  std::optional<uint64_t> available_bytes;  // For all nodes of its host together.
  uint64_t resident_bytes = 0;
  bool caches = false;
  std::string device = "cpu";
  std::string gpu;  // Its name and driver.
  uint64_t gpu_bytes = 0;
  bool owns_gpu_bytes = false;   // Otherwise all that opened this GPU share them.
  bool has_own_memory = false;   // Otherwise the host's budget holds as well.
  NodeSpeed speed;               // While all nodes work.
  NodeSpeed speed_alone;         // While the other nodes on its host are idle.
  NodeSpeed host_speed;          // Of the CPU beside a GPU, for routed experts.
  Link to_host = {0, 1e9};       // From the device to its process's memory, and back.
  size_t process = 0;            // Its rank in the mesh.
  size_t index = 0;              // Among the devices of that process.
  bool owns_host_bytes = false;  // `available_bytes` are for the devices of its process alone.
  bool spare = false;            // --devices auto offers it, and has a better kind too.
  bool reserve = false;          // The root's CPU, which the user did not name beside its GPUs.

  bool is_gpu() const { return !gpu.empty(); }
  NodeFacts on_its_host() const;  // As if it were its process's CPU.
  bool shares_process_with(const NodeFacts& other) const {
    return host == other.host && process == other.process;
  }
  bool shares_host_bytes_with(const NodeFacts& other) const {
    return owns_host_bytes ? shares_process_with(other) : host == other.host;
  }

  bool shares_cores_with(const NodeFacts& other) const {
    return host == other.host && affinity == other.affinity;
  }

  bool shares_gpu_with(const NodeFacts& other) const {
    return host == other.host && device == other.device;
  }
  bool shares_memory_with(const NodeFacts& other) const {
    return has_own_memory || other.has_own_memory ? shares_gpu_with(other) : host == other.host;
  }

  // Its memory budget when `sharing` nodes share its memory, and `sharing_gpu` its GPU. Nothing if
  // that is unknown.
  std::optional<uint64_t> budget(size_t sharing = 1, size_t sharing_gpu = 1) const;
};

// What has been found out about the nodes, by rank.
struct ClusterProfile {
  std::vector<NodeFacts> nodes;
  std::vector<std::vector<Link>> links;  // Symmetric.
  double all_at_once_seconds = 0;
  bool of_devices = false;              // The nodes are devices of one process.
  std::optional<NodeFacts> root_alone;  // The root as the only node, if it then has more threads.

  const NodeFacts& node(size_t rank, size_t working_nodes) const {
    return working_nodes == 1 && root_alone ? *root_alone : nodes[rank];
  }

  bool has_gpu() const;
  bool root_has_gpu() const;
  size_t processes() const { return nodes.back().process + 1; }  // A process's nodes are adjacent.

  const Link& link(std::pair<size_t, size_t> ends) const { return links[ends.first][ends.second]; }
};

// Between two devices of one process.
Link link_through_host(const NodeFacts& a, const NodeFacts& b);

NodeFacts this_node(std::optional<uint64_t> memory_limit, uint64_t resident_bytes);

}  // namespace plumb

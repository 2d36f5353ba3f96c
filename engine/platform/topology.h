#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace plumb {

// Cores that share a last-level cache and a NUMA node.
struct CoreGroup {
  size_t cores = 0;            // Two threads of one core share its vector units, so count once.
  std::vector<unsigned> cpus;  // These two are as the system numbers them.
  unsigned numa_node = 0;
};

// Those that the calling thread's affinity allows, with each NUMA node's side by side. Never empty.
std::vector<CoreGroup> core_groups();

inline size_t cores_in(std::span<const CoreGroup> groups) {
  size_t cores = 0;
  for (const CoreGroup& group : groups) cores += group.cores;
  return cores;
}

// These two only bear on speed, so the system may refuse them.
void bind_this_thread(std::span<const unsigned> cpus);
// For pages not yet touched. A policy that the user has set, as with numactl, stays.
void prefer_numa_node(std::span<std::byte> pages, unsigned node);

}  // namespace plumb

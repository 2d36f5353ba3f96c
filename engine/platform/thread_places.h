#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/sizes.h"
#include "platform/topology.h"

namespace plumb {

// Where the threads of a pool run.
struct ThreadPlaces {
  struct Node {
    Range threads;
    std::optional<unsigned> numa_node = {};  // None if memory is left to the system.
  };

  std::vector<std::vector<unsigned>> cpus;  // For each thread; none if it is left to the system.
  std::vector<Node> nodes;                  // At least one. Together they have all threads.

  // The part of `count` items that goes with a node's part of the threads.
  Range part_of(size_t node, uint64_t count) const {
    const Range own = nodes[node].threads;
    return {count * own.begin / cpus.size(), count * own.end / cpus.size()};
  }
};

// Spreads threads over all groups, since each has a path to memory of its own. A thread may move
// within its group.
ThreadPlaces place_threads(size_t threads, std::span<const CoreGroup> groups);

}  // namespace plumb

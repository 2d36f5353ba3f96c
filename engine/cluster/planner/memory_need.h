#pragma once

#include "cluster/planner/problem.h"

namespace plumb {

struct MemoryNeed {
  uint64_t weight_bytes = 0;
  uint64_t cache_bytes = 0;
  uint64_t working_bytes = 0;
  uint64_t resident_bytes = 0;  // The process as it is now.
  // With --cpu-moe: a GPU's routed experts and their buffers. They are in the host's memory, and so
  // no part of the total.
  uint64_t expert_bytes = 0;

  uint64_t total() const { return weight_bytes + cache_bytes + working_bytes + resident_bytes; }
  uint64_t new_host_bytes(const NodeFacts& node) const {
    return expert_bytes + (node.has_own_memory ? 0 : total() - resident_bytes);
  }
};

// The peak memory of the node that runs `shard`, once batch and context are full.
MemoryNeed memory_need(const Problem& problem, const Layout& layout, size_t shard,
                       const NodeFacts& node);

// The most unread bytes that a node may have queued from one peer.
uint64_t backlog_for(const MemoryNeed& need, const Layout& layout);

// The most bytes of weights in flight to one worker.
uint64_t stream_window_bytes(size_t nodes);

// The bytes of all shards together.
double exchanged_bytes(const Problem& problem, const ModelProfile::Gathers& gathers,
                       bool rounds_residual);

}  // namespace plumb

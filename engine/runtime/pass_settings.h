#pragma once

#include "compute/device.h"

namespace plumb {

// Logits are large, so they are computed for this many tokens at a time.
constexpr uint64_t logits_batch = 24;

constexpr uint64_t most_sequences = 256;
constexpr uint64_t most_snapshots = 1024;
constexpr uint64_t all_windows = limits::context;

// What all shards of a forward pass have to agree on.
struct PassSettings {
  uint64_t batch = 0;  // The most tokens in one pass.
  uint64_t context = 0;
  CacheType cache_type = CacheType::f16;
  Precision precision = Precision::fast;
  uint64_t sequences = 1;  // Each may have `context` positions.
  uint64_t snapshots = 1;  // For each sequence: see SequenceStates.
  // What sliding layers keep for snapshots, beyond the live window. Snapshots that lie close
  // together share one. A replay asks for all, so that it can widen the window.
  uint64_t kept_windows = 1;
  bool cpu_moe = false;    // A shard on a GPU leaves its routed experts to the host's CPU.
  bool only_cpus = false;  // So shards may send the residual as in rounded_residual.h.
};

}  // namespace plumb

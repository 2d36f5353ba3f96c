#pragma once

#include "model/config.h"
#include "runtime/batch.h"
#include "runtime/pass_settings.h"

namespace plumb {

// The pages and recurrent states that are reserved for each sequence. They cover its whole context
// whatever it shares with others, so no reply can run out half way. A count is 0 if the model has
// no such layer.
struct StateCapacity {
  StateCapacity() = default;
  StateCapacity(const ModelNeeds& needs, const PassSettings& settings);

  uint64_t pages_of(const KvCacheSpec& cache) const {
    return sequences * (cache.window == 0 ? full_pages : sliding_pages);
  }
  uint64_t all_states() const { return sequences * states; }

  // For a batch from another node: it stays within the reserved memory.
  bool holds(const Batch& batch) const;

  uint64_t sequences = 0;
  uint64_t full_pages = 0;
  uint64_t sliding_pages = 0;
  uint64_t states = 0;  // The live one and the snapshots.
  uint64_t window = 0;
  uint64_t snapshots = 0;
};

// How many snapshots a sequence gets when prompts reuse earlier ones.
uint64_t snapshots_for_reuse(const ModelNeeds& needs);

}  // namespace plumb

#pragma once

#include "diagnose/inspected_model.h"

// The memory of a model that we do not run, from the keys that most architectures share.
namespace plumb {

struct LayerCache {
  uint64_t key_width = 0;    // For a position, in all heads.
  uint64_t value_width = 0;  // 0 with MLA, whose latent serves as both.
  uint64_t window = 0;       // 0 if the layer keeps every position.
};

struct CacheOutline {
  uint64_t layers = 0;
  std::vector<LayerCache> caches;  // Of the layers that have one of their own.
  bool is_latent = false;
  bool ignores_window = false;  // There is one, but nothing says which layers slide.
};

// Whether `findings` leave the header credible: only what Plumbline lacks keeps it from running.
bool can_estimate(const InspectedModel& inspected, const Findings& findings);

std::optional<uint64_t> trained_context(const InspectedModel& inspected);

// Fails if a key that it needs is missing or absurd.
Result<CacheOutline> outline_cache(const InspectedModel& inspected);

// Nothing on overflow. A sliding layer holds its window and a batch.
std::optional<uint64_t> estimate_cache_bytes(const CacheOutline& outline, const TensorType& type,
                                             uint64_t context, uint64_t batch);
std::optional<uint64_t> stored_weight_bytes(const InspectedModel& inspected);

}  // namespace plumb

#pragma once

#include <map>
#include <tuple>

#include "runtime/share.h"
#include "runtime/state/capacity.h"

namespace plumb {

// What a block declared, on the device.
struct BlockMemory {
  std::vector<Buffer*> scratch;
  Routes* routes = nullptr;
  std::shared_ptr<KvCache> cache;
  bool slides = false;  // Which of a batch's page tables is the cache's.
  std::vector<std::unique_ptr<Buffer>> states;
};

// With --cpu-moe: where a GPU's shard runs its routed experts.
struct HostExperts {
  Device& device;
  std::unique_ptr<Buffer> x;   // The residual, while they work on it.
  std::vector<float> staging;  // The same, between the two devices.
};

// One shard's activations and sequence state: all its memory but the weights.
class PassMemory {
 public:
  // What routed experts work in is on `expert_device`, unless that is null.
  static Result<PassMemory> allocate(const ModelConfig& config, const Share& share,
                                     const PassSettings& settings, Device& device,
                                     Device* expert_device);

  std::unique_ptr<Buffer> x;          // The residual stream.
  std::unique_ptr<Buffer> projected;  // As wide as that.
  std::unique_ptr<Buffer> angles;
  std::unique_ptr<Buffer> sliding_angles;  // If sliding layers have their own rope.
  std::unique_ptr<Buffer> query_scales;    // If queries grow with the position.
  std::unique_ptr<Buffer> layer_inputs;    // These two if layers have inputs of their own.
  std::unique_ptr<Buffer> looked_up;
  std::unique_ptr<Buffer> logits;
  std::vector<std::array<BlockMemory, LayerConfig::stages>> layers;  // Empty outside the share.
  std::unique_ptr<HostExperts> host_experts;  // Null if they run with the rest.

 private:
  Status allocate_scratch(const BlockSpec& block, uint64_t batch, Device& device,
                          BlockMemory& into);

  // Nothing in these outlives a block, so all blocks share them.
  std::map<ScratchSpec, std::vector<std::unique_ptr<Buffer>>> scratch_;
  std::map<std::tuple<uint64_t, uint64_t, bool>, std::unique_ptr<Routes>> routes_;
};

// Of a layer's KV cache on one shard, for all sequences.
CacheShape cache_shape(const KvCacheSpec& cache, const Share& share, const PassSettings& settings,
                       const StateCapacity& capacity);

}  // namespace plumb

#include "runtime/pass_memory.h"

#include <algorithm>

namespace plumb {
namespace {

Status allocate_state(const BlockSpec& block, const Share& share, const PassSettings& settings,
                      const StateCapacity& capacity, Device& device, BlockMemory& into) {
  if (block.kv_cache && !block.kv_cache->owner)
    into.cache = TRY(device.make_cache(cache_shape(*block.kv_cache, share, settings, capacity)));
  into.slides = block.kv_cache && block.kv_cache->window != 0;
  for (const RowSplit& floats : block.states) {
    into.states.push_back(
        TRY(device.make_buffer(capacity.all_states(), share.rows_of(floats).size())));
  }
  return {};
}

}  // namespace

CacheShape cache_shape(const KvCacheSpec& cache, const Share& share, const PassSettings& settings,
                       const StateCapacity& capacity) {
  return {share.heads_of(cache.kv_heads),
          cache.kv_heads.head_rows,
          settings.context,
          settings.cache_type,
          capacity.pages_of(cache),
          cache.values_in_keys};
}

Status PassMemory::allocate_scratch(const BlockSpec& block, uint64_t batch, Device& device,
                                    BlockMemory& into) {
  Device& expert_device = host_experts ? host_experts->device : device;
  std::map<ScratchSpec, size_t> taken;
  for (const ScratchSpec& shape : block.scratch) {
    if (shape.columns == 0) {
      into.scratch.push_back(nullptr);
      continue;
    }
    std::vector<std::unique_ptr<Buffer>>& alike = scratch_[shape];
    const size_t index = taken[shape]++;
    Device& owner = shape.of_experts ? expert_device : device;
    if (index == alike.size())
      alike.push_back(TRY(owner.make_buffer(batch * shape.rows_per_token, shape.columns)));
    into.scratch.push_back(alike[index].get());
  }
  if (const Experts& experts = block.experts; experts.count != 0) {
    std::unique_ptr<Routes>& routes = routes_[{experts.count, experts.used, experts.renormalize}];
    if (!routes) routes = TRY(expert_device.make_routes(batch, experts));
    into.routes = routes.get();
  }
  return {};
}

Result<PassMemory> PassMemory::allocate(const ModelConfig& config, const Share& share,
                                        const PassSettings& settings, Device& device,
                                        Device* expert_device) {
  const uint64_t batch = settings.batch;
  const StateCapacity capacity(ModelNeeds(config), settings);
  PassMemory memory;
  memory.x = TRY(device.make_buffer(batch, config.d_model));
  memory.projected = TRY(device.make_buffer(batch, config.d_model));
  memory.angles = TRY(device.make_buffer(batch, 2 * config.rope_pairs));
  if (config.sliding_rope)
    memory.sliding_angles = TRY(device.make_buffer(batch, 2 * config.sliding_rope_pairs));
  if (config.query_growth != 0) memory.query_scales = TRY(device.make_buffer(batch, 1));
  if (const uint64_t width = config.layer_input_width(); width != 0) {
    memory.layer_inputs = TRY(device.make_buffer(batch, width));
    if (share.embeds) memory.looked_up = TRY(device.make_buffer(batch, width));
  }
  memory.logits = TRY(device.make_buffer(std::min(batch, logits_batch), config.vocabulary));
  if (expert_device != nullptr) {
    auto x = TRY(expert_device->make_buffer(batch, config.d_model));
    memory.host_experts = std::make_unique<HostExperts>(HostExperts{*expert_device, std::move(x)});
    memory.host_experts->staging.reserve(batch * config.d_model);
  }
  memory.layers.resize(config.layers.size());
  for (uint64_t layer = share.layers.begin; layer < share.layers.end; ++layer) {
    const LayerConfig& own = config.layers[layer];
    TRY(device.prepare(own.mixer));
    if (const auto owner = own.kv_owner())
      memory.layers[layer].front().cache = memory.layers[*owner].front().cache;
    const auto blocks = own.declare(layer, config.d_model);
    for (size_t i = 0; i < blocks.size(); ++i) {
      BlockMemory& into = memory.layers[layer][i];
      TRY(memory.allocate_scratch(blocks[i], batch, device, into));
      TRY(allocate_state(blocks[i], share, settings, capacity, device, into));
    }
  }
  return memory;
}

}  // namespace plumb

#include "runtime/pass_memory.h"

#include <algorithm>

namespace plumb {
namespace {

Status allocate_state(const BlockSpec& block, const Share& share, const PassSettings& settings,
                      const StateCapacity& capacity, Device& device, BlockMemory& into) {
  if (block.kv_cache && !into.cache) {
    into.cache_shape = cache_shape(*block.kv_cache, share, settings, capacity);
    into.cache = TRY(device.make_cache(into.cache_shape));
  }
  if (block.kv_cache && block.kv_cache->index_size != 0) {
    into.index_shape = index_shape(*block.kv_cache, settings, capacity);
    if (into.index_shape.blocks() > IndexShape::most_blocks) {
      return failure(Code::limit_exceeded, "the context has too many blocks for an indexer",
                     {{"blocks", into.index_shape.blocks()}, {"limit", IndexShape::most_blocks}},
                     "lower --ctx");
    }
    into.index = TRY(device.make_index(into.index_shape));
  }
  into.kept_ids.resize(capacity.all_states() * block.kept_ids);
  into.slides = block.kv_cache && block.kv_cache->window != 0;
  // Only a mixer's states are ever split.
  for (const RowSplit& floats : block.states) {
    into.states.push_back(
        TRY(device.make_buffer(capacity.all_states(), share.of_mixer().rows_of(floats).size())));
  }
  return {};
}

}  // namespace

CacheShape cache_shape(const KvCacheSpec& cache, const Share& share, const PassSettings& settings,
                       const StateCapacity& capacity) {
  const Sparsity& sparsity = cache.sparsity;
  CacheShape shape{share.of_mixer().heads_of(cache.kv_heads),
                   cache.kv_heads.head_rows,
                   settings.context,
                   settings.cache_type,
                   capacity.pages_of(cache),
                   cache.values_in_keys,
                   sparsity};
  if (sparsity.block == 0) return shape;
  if (sparsity.is_compressed) {
    // A replay may widen the window as far as there are pages.
    shape.most_seen = sparsity.keys_seen(settings.context, capacity.sliding_pages * page_positions);
    shape.entry_pages = capacity.sequences * capacity.full_pages;
  } else {
    shape.most_seen = (sparsity.blocks_seen(settings.context) + 1) * sparsity.block - 1;
  }
  return shape;
}

IndexShape index_shape(const KvCacheSpec& cache, const PassSettings& settings,
                       const StateCapacity& capacity) {
  return {cache.index_heads, cache.index_size, cache.sparsity, settings.context,
          capacity.sequences * capacity.full_pages};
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
  const ModelNeeds needs(config);
  const StateCapacity capacity(needs, settings);
  PassMemory memory;
  memory.x = TRY(device.make_buffer(batch, config.d_model));
  memory.projected = TRY(device.make_buffer(batch, config.d_model));
  if (config.is_encoder) memory.normed = TRY(device.make_buffer(batch, config.d_model));
  memory.angles = TRY(device.make_buffer(batch, 2 * config.rope_pairs));
  for (const uint64_t block : needs.pooled_blocks)
    memory.block_angles[block] = TRY(device.make_buffer(batch, 2 * config.rope_pairs));
  if (config.streams().count != 0) {
    memory.streams = TRY(device.make_buffer(batch, config.residual_width()));
    memory.stream_weights = TRY(device.make_buffer(batch, config.streams().weights()));
  }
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
  if (share.embeds)
    TRY(memory.allocate_scratch(plumb::output_streams(config), batch, device,
                                memory.output_streams));
  memory.layers.resize(config.layers.size());
  for (uint64_t layer = share.layers.begin; layer < share.layers.end; ++layer) {
    const LayerConfig& own = config.layers[layer];
    TRY(device.prepare(own.mixer));
    // An encoder's keys and values are of no use after their layer, so one cache serves all.
    if (const auto owner = config.is_encoder ? share.layers.begin : own.kv_owner())
      memory.layers[layer][LayerConfig::mixing].cache =
          memory.layers[*owner][LayerConfig::mixing].cache;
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

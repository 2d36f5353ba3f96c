#include "compute/cpu/attention.h"

#include <algorithm>
#include <cmath>

namespace plumb::cpu {
namespace {

struct HostCache final : KvCache {
  explicit HostCache(const CacheShape& cache_shape)
      : shape(cache_shape),
        padded_head_size(round_up(shape.head_size, 16)),
        item_bytes(shape.type == CacheType::f16 ? 2 : 4),
        key_bytes(round_up(shape.positions, key_tile) * shape.head_size * item_bytes),
        head_bytes(round_up(key_bytes + shape.positions * padded_head_size * item_bytes, 64)) {}

  std::byte* keys(size_t head) const {
    return memory.data() + (head - shape.kv_heads.begin) * head_bytes;
  }
  std::byte* values(size_t head) const { return keys(head) + key_bytes; }

  CacheShape shape;
  size_t padded_head_size;
  size_t item_bytes;
  size_t key_bytes;
  size_t head_bytes;
  Pages memory;
};

// An odd number of cache lines, so that the score rows of a task fall into different sets.
size_t score_stride(size_t positions) { return round_up(positions, 2 * key_tile) + key_tile; }

template <class Item>
void store_head(const HostCache& cache, size_t head, size_t position, const Item* key,
                const Item* value) {
  const size_t size = cache.shape.head_size;
  Item* tile = reinterpret_cast<Item*>(cache.keys(head)) + position / key_tile * key_tile * size;
  for (size_t i = 0; i < size; ++i) tile[i * key_tile + position % key_tile] = key[i];
  std::copy_n(value, size,
              reinterpret_cast<Item*>(cache.values(head)) + position * cache.padded_head_size);
}

}  // namespace

Result<std::unique_ptr<KvCache>> Attention::make_cache(const CacheShape& shape) {
  auto cache = std::make_unique<HostCache>(shape);
  cache->memory =
      TRY(Pages::allocate(shape.kv_heads.size() * cache->head_bytes, Pages::Use::sparse));
  const size_t floats_per_query = 2 * cache->padded_head_size + score_stride(shape.positions);
  TRY(scratch_.reserve(pool_.threads(), attention_queries * floats_per_query * sizeof(float)));
  return cache;
}

void Attention::store(KvCache& cache, const HostBuffer& keys, const HostBuffer& values,
                      std::span<const uint32_t> positions) {
  const auto& to = static_cast<const HostCache&>(cache);
  const Range heads = to.shape.kv_heads;
  const auto store_all = [&](size_t task, size_t thread) {
    const size_t head = heads.begin + task;
    auto* key_halves = scratch_.part<uint16_t>(thread);
    uint16_t* value_halves = key_halves + to.padded_head_size;
    for (size_t token = 0; token < positions.size(); ++token) {
      const float* key = keys.row(token) + head * to.shape.head_size;
      const float* value = values.row(token) + head * to.shape.head_size;
      if (to.shape.type == CacheType::f32) {
        store_head(to, head, positions[token], key, value);
      } else {  // Reading past the last head stays within the row's padding.
        kernels_.narrow(key, to.padded_head_size, key_halves);
        kernels_.narrow(value, to.padded_head_size, value_halves);
        store_head(to, head, positions[token], key_halves, value_halves);
      }
    }
  };
  pool_.run(heads.size(), store_all);
}

// The queries of a KV head, token by token, are cut into tasks; each task reads that head once.
void Attention::attend(HostBuffer& out, const HostBuffer& queries, QueryHeads heads,
                       const KvCache& cache, std::span<const uint32_t> positions) {
  const auto& from = static_cast<const HostCache&>(cache);
  const Range kv_heads = from.shape.kv_heads;
  const size_t head_size = from.shape.head_size;
  const size_t per_task = std::clamp<size_t>(
      positions.size() * heads.heads.size() / pool_.threads(), 1, attention_queries);
  const size_t tasks_per_head = divide_up(positions.size() * heads.per_kv_head, per_task);

  pool_.run(kv_heads.size() * tasks_per_head, [&](size_t index, size_t thread) {
    const size_t kv_head = kv_heads.begin + index / tasks_per_head;
    const Range group{std::max(heads.heads.begin, kv_head * heads.per_kv_head),
                      std::min(heads.heads.end, (kv_head + 1) * heads.per_kv_head)};
    AttentionTask task{.keys = from.keys(kv_head),
                       .values = from.values(kv_head),
                       .f16_cache = from.shape.type == CacheType::f16,
                       .head_size = head_size,
                       .padded_head_size = from.padded_head_size,
                       .score_scale = 1 / std::sqrt(static_cast<float>(head_size)),
                       .scratch = scratch_.part<float>(thread)};
    const size_t first = index % tasks_per_head * per_task;
    for (size_t i = first; i < std::min(first + per_task, positions.size() * group.size()); ++i) {
      const size_t token = i / group.size();
      const size_t column = (group.begin + i % group.size()) * head_size;
      const size_t seen = positions[token] + 1;
      task.queries[task.query_count++] = {queries.row(token) + column, out.row(token) + column,
                                          seen};
      task.score_stride = std::max(task.score_stride, score_stride(seen));
    }
    if (task.query_count != 0) kernels_.attend(task);
  });
}

}  // namespace plumb::cpu

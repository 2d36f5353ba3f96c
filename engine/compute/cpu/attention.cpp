#include "compute/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "compute/cpu/definitions.h"

namespace plumb::cpu {
namespace {

static_assert(kernel_page_positions == page_positions);

// A head's pages lie one after another, so a sequence that has consecutive ones streams.
struct HostCache final : KvCache {
  explicit HostCache(const CacheShape& cache_shape)
      : shape(cache_shape),
        type(stored_as(shape.type)),
        padded_head_size(round_up(shape.head_size, type.quantized() ? 32 : 16)),
        key_size(type.bytes_for(type.quantized() ? padded_head_size : shape.head_size)),
        value_size(shape.values_in_keys != 0 ? 0 : type.bytes_for(padded_head_size)),
        key_bytes(shape.capacity() * key_size),
        head_bytes(key_bytes + shape.capacity() * value_size) {}

  std::byte* keys(size_t head) const { return data + (head - shape.kv_heads.begin) * head_bytes; }
  std::byte* values(size_t head) const { return keys(head) + key_bytes; }

  CacheShape shape;
  const TensorType& type;
  size_t padded_head_size;
  size_t key_size;  // In bytes, for one position.
  size_t value_size;
  size_t key_bytes;
  size_t head_bytes;
  Pages memory;
  std::byte* data = nullptr;
};

const HostCache& on_host(const KvCache& cache) { return static_cast<const HostCache&>(cache); }

// Puts `count` fields of a key into the lane of its position.
template <size_t Bytes>
void scatter(const std::byte* key, size_t count, std::byte* tile, size_t lane) {
  for (size_t i = 0; i < count; ++i)
    std::memcpy(tile + (i * key_tile + lane) * Bytes, key + i * Bytes, Bytes);
}

void store_key(const HostCache& cache, size_t head, size_t place, const std::byte* key) {
  const size_t lane = place % key_tile;
  std::byte* tile = cache.keys(head) + (place - lane) * cache.key_size;
  if (cache.shape.type == CacheType::f32) scatter<4>(key, cache.shape.head_size, tile, lane);
  if (cache.shape.type == CacheType::f16) scatter<2>(key, cache.shape.head_size, tile, lane);
  for (size_t at = 0; cache.type.quantized() && at < cache.key_size; at += cache_block_bytes) {
    scatter<2>(key + at, 1, tile + at * key_tile, lane);
    scatter<1>(key + at + 2, 32, tile + (at + 2) * key_tile, lane);
  }
}

// Writes a padded head, for which `padded` has room.
void encode_head(const HostCache& cache, const KernelSet& kernels, const float* head, float* padded,
                 std::byte* out) {
  const size_t size = cache.padded_head_size;
  std::fill(std::copy_n(head, cache.shape.head_size, padded), padded + size, 0.F);
  if (cache.shape.type == CacheType::f16) {
    kernels.narrow(padded, size, reinterpret_cast<uint16_t*>(out));
  } else if (cache.shape.type == CacheType::f32) {
    kernels.floor(padded, size, reinterpret_cast<float*>(out));
  } else {
    // NaN and infinity survive encoding, and show in the logits.
    cache.type.coding->encode({padded, size}, out);
  }
}

// Copies `Lanes` neighbours in each of `count` fields of a tile of keys.
template <size_t Bytes, size_t Lanes>
void copy_lanes(const std::byte* from, size_t from_lane, std::byte* to, size_t to_lane,
                size_t count) {
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(to + (i * key_tile + to_lane) * Bytes, from + (i * key_tile + from_lane) * Bytes,
                Lanes * Bytes);
  }
}

// Keys and values at neighbouring places within a tile, between caches of one type and size.
template <size_t Lanes>
void copy_places(const HostCache& source, size_t from, const HostCache& target, size_t to,
                 size_t head) {
  const size_t from_lane = from % key_tile;
  const size_t to_lane = to % key_tile;
  const std::byte* in = source.keys(head) + (from - from_lane) * source.key_size;
  std::byte* out = target.keys(head) + (to - to_lane) * source.key_size;
  const size_t size = source.shape.head_size;
  if (source.shape.type == CacheType::f32) copy_lanes<4, Lanes>(in, from_lane, out, to_lane, size);
  if (source.shape.type == CacheType::f16) copy_lanes<2, Lanes>(in, from_lane, out, to_lane, size);
  for (size_t at = 0; source.type.quantized() && at < source.key_size; at += cache_block_bytes) {
    copy_lanes<2, Lanes>(in + at * key_tile, from_lane, out + at * key_tile, to_lane, 1);
    copy_lanes<1, Lanes>(in + (at + 2) * key_tile, from_lane, out + (at + 2) * key_tile, to_lane,
                         32);
  }
  std::memcpy(target.values(head) + to * source.value_size,
              source.values(head) + from * source.value_size, Lanes * source.value_size);
}

// To the places from `to` on.
void gather(const HostCache& source, std::span<const size_t> places, const HostCache& target,
            size_t to, size_t head) {
  constexpr size_t run = 4;
  const auto starts_a_run = [&](size_t i) {
    return i + run <= places.size() &&
           std::max(places[i] % key_tile, (to + i) % key_tile) + run <= key_tile &&
           places[i + 1] == places[i] + 1 && places[i + 2] == places[i] + 2 &&
           places[i + 3] == places[i] + 3;
  };
  for (size_t i = 0; i < places.size();) {
    const bool is_run = starts_a_run(i);
    (is_run ? copy_places<run> : copy_places<1>)(source, places[i], target, to + i, head);
    i += is_run ? run : 1;
  }
}

// The keys that one token sees in a cache with sparsity.
struct SeenKeys {
  const CacheShape& shape;
  uint64_t end;
  uint64_t count;
  const float* chosen;
  const uint32_t* table;
  const uint32_t* entry_table;

  size_t place_of(uint64_t index) const {
    const Sparsity& sparsity = shape.sparsity;
    const uint64_t each = sparsity.is_compressed ? 1 : sparsity.block;
    uint64_t position = end + index - count;
    if (const uint64_t nth = index / each; nth < sparsity.blocks_seen(end)) {
      const uint64_t block = chosen != nullptr ? static_cast<uint64_t>(chosen[nth]) : nth;
      if (sparsity.is_compressed)
        return shape.first_entry() + shape.entries().place_of(block, entry_table);
      position = block * each + index % each;
    }
    return table[position / page_positions] * page_positions + position % page_positions;
  }
};

CacheShape gathered_shape(CacheShape shape) {
  shape.pages = gathered_tokens * pages_for(shape.most_seen);
  shape.entry_pages = 0;
  return shape;
}

}  // namespace

Result<std::unique_ptr<KvCache>> Attention::make_cache(const CacheShape& shape) {
  auto cache = std::make_unique<HostCache>(shape);
  cache->memory =
      TRY(Pages::allocate(shape.kv_heads.size() * cache->head_bytes, Pages::Use::sparse));
  cache->data = cache->memory.data();
  if (shape.most_seen != 0)
    TRY(gathered_.reserve(1, shape.kv_heads.size() * HostCache(gathered_shape(shape)).head_bytes));
  const size_t floats_per_query = 3 * cache->padded_head_size + score_stride;
  TRY(scratch_.reserve(pool_.threads(), attention_queries * floats_per_query * sizeof(float)));
  TRY(spans_.reserve_for(shape.value_size()));
  if (cache->type.quantized() || shape.values_in_keys != 0) {
    TRY(widened_.reserve(pool_.threads(),
                         2 * attention_stretch * cache->padded_head_size * sizeof(float)));
  }
  return cache;
}

void Attention::store(KvCache& cache, const PageTables& tables, const HostBuffer& keys,
                      const HostBuffer& values, std::span<const uint32_t> positions) {
  const HostCache& to = on_host(cache);
  const Range heads = to.shape.kv_heads;
  const auto store_all = [&](size_t task, size_t thread) {
    const CachedRun& run = tables.runs[task / heads.size()];
    const size_t head = heads.begin + task % heads.size();
    auto* padded = scratch_.part<float>(thread);
    auto* key = reinterpret_cast<std::byte*>(padded + to.padded_head_size);
    const size_t column = head * to.shape.head_size;
    for (size_t token = run.tokens.begin; token < run.tokens.end; ++token) {
      const size_t page = tables.pages[run.table + positions[token] / page_positions];
      const size_t place = page * page_positions + positions[token] % page_positions;
      encode_head(to, kernels_, keys.row(token) + column, padded, key);
      store_key(to, head, place, key);
      if (to.value_size == 0) continue;
      encode_head(to, kernels_, values.row(token) + column, padded,
                  to.values(head) + place * to.value_size);
    }
  };
  pool_.run(tables.runs.size() * heads.size(), store_all);
}

void Attention::copy_page(KvCache& cache, PageCopy copy) {
  const HostCache& own = on_host(cache);
  const auto copy_in = [&](std::byte* pages, size_t page_bytes) {
    std::memmove(pages + copy.to * page_bytes, pages + copy.from * page_bytes, page_bytes);
  };
  for (size_t head = own.shape.kv_heads.begin; head < own.shape.kv_heads.end; ++head) {
    copy_in(own.keys(head), page_positions * own.key_size);
    copy_in(own.values(head), page_positions * own.value_size);
  }
}

void Attention::copy_entry_page(KvCache& cache, PageCopy copy) {
  const HostCache& own = on_host(cache);
  const CacheShape& shape = own.shape;
  const uint64_t slots = shape.entries().slots();
  for (size_t head = shape.kv_heads.begin; copy.from != copy.to && head < shape.kv_heads.end;
       ++head) {
    for (uint64_t at = shape.first_entry(); at < shape.first_entry() + slots; ++at)
      copy_places<1>(own, at + copy.from * slots, own, at + copy.to * slots, head);
  }
}

// Each token becomes the last of a short sequence of its own.
void Attention::attend_sparsely(HostBuffer& out, const HostBuffer& queries, QueryHeads heads,
                                const KvCache& cache, const PageTables& tables,
                                std::span<const uint32_t> positions, const Selection& selection) {
  const HostCache& source = on_host(cache);
  const CacheShape& shape = source.shape;
  HostCache target(gathered_shape(shape));
  target.data = gathered_.part<std::byte>();
  const size_t pages_each = pages_for(shape.most_seen);
  PageTables own{std::vector<uint32_t>(target.shape.pages)};
  std::iota(own.pages.begin(), own.pages.end(), 0);
  std::vector<uint32_t> lasts;
  lasts.reserve(positions.size());
  for (const uint32_t position : positions)
    lasts.push_back(
        static_cast<uint32_t>(shape.sparsity.keys_seen(position + 1, heads.window) - 1));
  heads.window = 0;

  for (size_t first = 0; first < positions.size(); first += gathered_tokens) {
    const size_t tokens = std::min<size_t>(gathered_tokens, positions.size() - first);
    const size_t stretches =
        std::ranges::max(std::span(lasts).subspan(first, tokens)) / attention_stretch + 1;
    pool_.run(tokens * stretches, [&](size_t task, size_t) {
      const size_t token = first + task % tokens;
      const size_t begin = task / tokens * attention_stretch;
      const SeenKeys seen{
          shape,
          positions[token] + 1,
          lasts[token] + 1,
          selection.chosen != nullptr ? host(*selection.chosen).row(token) : nullptr,
          tables.table_of(token),
          selection.entry_tables.table_of(token)};
      std::array<size_t, attention_stretch> places{};
      size_t count = 0;
      for (; count < places.size() && begin + count < seen.count; ++count)
        places[count] = seen.place_of(begin + count);
      for (size_t head = shape.kv_heads.begin; head < shape.kv_heads.end; ++head) {
        gather(source, std::span(places).first(count), target,
               (token - first) * pages_each * page_positions + begin, head);
      }
    });
    own.runs.clear();
    for (size_t i = 0; i < tokens; ++i)
      own.runs.push_back({{first + i, first + i + 1}, static_cast<uint32_t>(i * pages_each)});
    attend(out, queries, heads, target, own, lasts);
  }
}

// The queries of a KV head, token by token, are cut into tasks; each task reads that head once.
void Attention::attend(HostBuffer& out, const HostBuffer& queries, QueryHeads heads,
                       const KvCache& cache, const PageTables& tables,
                       std::span<const uint32_t> positions) {
  const HostCache& from = on_host(cache);
  const std::vector<CachedRun>& runs = tables.runs;
  const Range kv_heads = from.shape.kv_heads;
  const size_t head_size = from.shape.head_size;
  if (runs.empty()) return;
  const auto seen_by = [&](size_t token) {
    const size_t end = positions[token] + 1;
    return Range{heads.window != 0 && end > heads.window ? end - heads.window : 0,
                 heads.last_seen.empty() ? end : size_t{heads.last_seen[token]} + 1};
  };
  size_t spans = 0;
  size_t work = 0;  // Whole spans, of all tokens together.
  size_t most_queries = 1;
  for (const CachedRun& run : runs) {
    most_queries = std::max<size_t>(most_queries, run.tokens.size() * heads.per_kv_head);
    for (size_t token = run.tokens.begin; token < run.tokens.end; ++token) {
      const Range seen = seen_by(token);
      spans = std::max<size_t>(spans, pages_for(seen.end) - seen.begin / attention_span);
      work += std::max<size_t>(1, seen.size() / attention_span);
    }
  }
  // Threads that share a span would each read it, so queries are divided only if spans are too few.
  const size_t per_task = std::clamp<size_t>(work * heads.heads.size() / pool_.threads(), 1,
                                             std::min(most_queries, attention_queries));
  size_t tasks_per_head = 0;
  task_ends_.clear();
  for (const CachedRun& run : runs) {
    tasks_per_head += divide_up(run.tokens.size() * heads.per_kv_head, per_task);
    task_ends_.push_back(tasks_per_head);
  }

  const auto make_task = [&](size_t index, size_t thread) {
    const size_t kv_head = kv_heads.begin + index / tasks_per_head;
    const size_t of_head = index % tasks_per_head;
    const size_t run = std::ranges::upper_bound(task_ends_, of_head) - task_ends_.begin();
    const Range tokens = runs[run].tokens;
    const Range group{std::max(heads.heads.begin, kv_head * heads.per_kv_head),
                      std::min(heads.heads.end, (kv_head + 1) * heads.per_kv_head)};
    AttentionTask task{.keys = from.keys(kv_head),
                       .values = from.values(kv_head),
                       .pages = &tables.pages[runs[run].table],
                       .cache_type = static_cast<TypeId>(from.type.id),
                       .head_size = head_size,
                       .padded_head_size = from.padded_head_size,
                       .score_scale = heads.score_scale,
                       .scratch = scratch_.part<float>(thread),
                       .widened = widened_.part<float>(thread),
                       .values_in_keys = static_cast<size_t>(from.shape.values_in_keys)};
    const size_t first = (of_head - (run == 0 ? 0 : task_ends_[run - 1])) * per_task;
    for (size_t i = first; i < std::min<size_t>(first + per_task, tokens.size() * group.size());
         ++i) {
      const size_t token = tokens.begin + i / group.size();
      const size_t head = group.begin + i % group.size();
      const Range seen = seen_by(token);
      AttentionTask::Query& query = task.queries[task.query_count++];
      query = {queries.row(token) + head * head_size,
               out.row(token) + head * from.shape.value_size(), static_cast<size_t>(seen.begin),
               static_cast<size_t>(seen.end)};
      if (heads.sinks != nullptr)
        query.start = {definition::floored(host(*heads.sinks).row(0)[head]) / heads.score_scale, 1};
    }
    return task;
  };
  const AttentionSpans::Job job{static_cast<size_t>(kv_heads.size()) * tasks_per_head, per_task,
                                spans, static_cast<size_t>(from.shape.value_size()),
                                std::ref(make_task)};
  if (spans_.pays_for(job)) {
    spans_.attend(job);
    return;
  }
  pool_.run(job.tasks, [&](size_t index, size_t thread) {
    const AttentionTask task = make_task(index, thread);
    if (task.query_count != 0) kernels_.attend(task);
  });
}

}  // namespace plumb::cpu

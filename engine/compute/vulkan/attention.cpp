#include "compute/vulkan/attention.h"

#include <algorithm>

namespace plumb::vulkan {
namespace {

// These are as in cache.glsl and attend.comp.
constexpr uint64_t tile_positions = 64;
constexpr uint64_t span_positions = 256;
static_assert(span_positions == page_positions);
enum class AttendPart : uint8_t { whole, one_span, merge };

uint32_t elements_in_a_word(CacheType type) { return 1U << static_cast<int>(type); }

std::vector<uint32_t> cache_constants(const CacheShape& shape) {
  return {elements_in_a_word(shape.type), static_cast<uint32_t>(shape.head_size)};
}

uint64_t words_of_a_head(const CacheShape& shape) {  // At one position.
  const uint64_t quads = divide_up(shape.head_size, 4);
  return 4 * quads / elements_in_a_word(shape.type) +
         (shape.type == CacheType::q8_0 ? divide_up(quads, 8) : 0);
}

uint64_t key_bytes_of_a_head(const CacheShape& shape) {
  return 4 * words_of_a_head(shape) * shape.capacity();
}

}  // namespace

Status Context::check_cache(const CacheShape& shape) const {
  constexpr uint64_t largest_head = 1024;  // Fits Vulkan's minimum shared memory.
  if (shape.head_size > largest_head) {
    return fault(Code::limit_exceeded, "the model's heads are too large for a GPU",
                 {{"head_size", shape.head_size}, {"limit", largest_head}}, "use --devices cpu");
  }
  // lavapipe silently ends a shader's loops after 65,535 iterations in all.
  const uint64_t turns_for_a_tile = divide_up(shape.head_size, 4) + 2 * tile_positions;
  const uint64_t most_positions = 64'000 / turns_for_a_tile * tile_positions;
  if (info().kind == GpuKind::software && shape.positions > most_positions) {
    return fault(Code::limit_exceeded, "the context is too long for a software device",
                 {{"context", shape.positions}, {"limit", most_positions}}, "lower --ctx");
  }
  return check_buffer(shape.kv_heads.empty() ? 0 : key_bytes_of_a_head(shape));
}

Result<std::unique_ptr<KvCache>> Attention::make_cache(const CacheShape& shape) {
  TRY(context_.check_cache(shape));
  auto cache = std::make_unique<GpuCache>();
  const uint64_t step = context_.largest_binding() / key_bytes_of_a_head(shape);
  for (uint64_t head = shape.kv_heads.begin; head < shape.kv_heads.end; head += step) {
    CacheShape own = shape;
    own.kv_heads = {head, std::min(head + step, shape.kv_heads.end)};
    const uint64_t bytes = own.kv_heads.size() * key_bytes_of_a_head(shape);
    const Span keys = TRY(arena_.take(bytes));
    cache->pieces.push_back({own, keys, TRY(arena_.take(bytes))});
  }
  return cache;
}

void Attention::store(const GpuCache::Piece& cache, const GpuBuffer& keys, const GpuBuffer& values,
                      Span list, CachedRun run, std::span<const uint32_t> positions) {
  const Range heads = cache.shape.kv_heads;
  const uint64_t quads = heads.size() * divide_up(cache.shape.head_size, 4);
  stream_.dispatch({"cache"}, {Shader::store, cache_constants(cache.shape)},
                   {list, keys.span, values.span, cache.keys, cache.values},
                   {heads.begin, heads.size(), cache.shape.capacity(), keys.stride,
                    run.tokens.begin, run.table, std::ranges::max(positions)},
                   {divide_up(quads, group_threads), run.tokens.size(), 2});
}

void Attention::copy_page(const GpuCache::Piece& cache, PageCopy copy) {
  const uint64_t words = words_of_a_head(cache.shape) * page_positions;
  for (const Span& span : {cache.keys, cache.values}) {
    const auto page = [&](uint32_t index) {
      return Words{span, index * words, words, cache.shape.kv_heads.size(),
                   cache.shape.pages * words};
    };
    stream_.copy_by_shader(page(copy.from), page(copy.to));
  }
}

void Attention::attend(const GpuBuffer& out, const GpuBuffer& queries, QueryHeads heads,
                       const GpuCache::Piece& cache, Span list, CachedRun run,
                       std::span<const uint32_t> positions) {
  constexpr uint64_t products_at_once = uint64_t{1} << 33;  // Well within a driver's timeout.
  const Range readers = cache.shape.kv_heads.scaled(heads.per_kv_head);
  heads.heads = {std::max(heads.heads.begin, readers.begin),
                 std::min(heads.heads.end, readers.end)};
  const uint64_t room = pages_for(cache.shape.positions);
  const uint64_t end = uint64_t{std::ranges::max(positions)} + 1;
  const auto dispatch = [&](AttendPart part, Span from, Span to, Range tokens, uint64_t spans) {
    Kernel kernel{Shader::attend, cache_constants(cache.shape)};
    kernel.constants.push_back(static_cast<uint32_t>(part));
    stream_.dispatch({"attention"}, kernel, {list, from, to, cache.keys, cache.values},
                     {heads.heads.begin, heads.per_kv_head, cache.shape.kv_heads.begin,
                      cache.shape.capacity(), std::min(heads.window, end), out.stride,
                      heads.score_scale, tokens.begin, room, run.table, end - 1},
                     {heads.heads.size(), tokens.size(), spans});
  };
  const uint64_t begin = heads.window != 0 && end > heads.window ? end - heads.window : 0;
  const uint64_t spans = divide_up(end, span_positions) - begin / span_positions;
  if (positions.size() == 1 && spans > 1) {
    const uint64_t bytes = 4 * heads.heads.size() * room * (cache.shape.head_size + 2);
    if (bytes > summaries_.bytes) {
      const Result<Span> taken = arena_.take(bytes);
      stream_.fail(taken.status());
      if (taken.ok()) summaries_ = *taken;
    }
    dispatch(AttendPart::one_span, queries.span, summaries_, run.tokens, spans);
    dispatch(AttendPart::merge, summaries_, out.span, run.tokens, 1);
    return;
  }
  const uint64_t for_a_token = 2 * heads.heads.size() * cache.shape.head_size * (end - begin);
  const uint64_t step = std::max<uint64_t>(1, products_at_once / for_a_token);
  for (uint64_t first = run.tokens.begin; first < run.tokens.end; first += step) {
    if (first != run.tokens.begin && !stream_.finish().ok()) return;
    dispatch(AttendPart::whole, queries.span, out.span,
             {first, std::min(run.tokens.end, first + step)}, 1);
  }
}

}  // namespace plumb::vulkan

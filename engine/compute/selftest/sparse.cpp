#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "compute/selftest/test_list.h"

namespace plumb::selftest {
namespace {

// Blocks of 3 lie across the ends of pages. The first tested tokens leave none out, and the last
// see more keys than a span has.
constexpr uint64_t sparse_earlier = 270;
constexpr Sparsity tested_sparsity = {3, 91};

std::vector<uint32_t> counting_from(uint64_t first, uint64_t count) {
  std::vector<uint32_t> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

// Page 0 is left over.
PageTables pages_in_reverse(uint64_t pages, uint64_t tokens) {
  PageTables tables{counting_from(1, pages), {{{0, tokens}}}};
  std::ranges::reverse(tables.pages);
  return tables;
}

// The blocks have only a few different keys, so that many are tied.
Result<std::unique_ptr<Buffer>> seeded_choices(Device& device, uint64_t tokens,
                                               const IndexerConfig& config, uint64_t chosen) {
  constexpr uint32_t different = 23;
  const uint64_t end = sparse_earlier + tokens;
  const IndexShape shape{
      config.heads, config.keys.size, {tested_sparsity.block, chosen}, end, pages_for(end) + 1};
  const PageTables tables = pages_in_reverse(pages_for(end), tokens);
  const auto keys = TRY(device.make_index(shape));
  const auto some = TRY(seeded_buffer(device, different, shape.size, 75));
  std::vector<RowCopy> copies;
  copies.reserve(shape.blocks());
  for (uint32_t block = 0; block < end / shape.sparsity.block; ++block) {
    copies.push_back({block % different,
                      static_cast<uint32_t>(shape.entries().place_of(block, tables.pages.data()))});
  }
  device.copy_rows(*keys, *some, copies);
  const auto queries = TRY(seeded_buffer(device, tokens, shape.heads * shape.size, 76));
  const auto weights = TRY(seeded_buffer(device, tokens, shape.heads, 77));
  auto choices = TRY(device.make_buffer(tokens, chosen));
  device.choose_blocks(*choices,
                       {shape, *keys, *queries, config.weighs_heads() ? weights.get() : nullptr},
                       tables, counting_from(sparse_earlier, tokens));
  TRY(device.finish());
  return choices;
}

Floats try_choosing(Device& device, uint64_t tokens, const IndexerConfig& config) {
  constexpr uint64_t chosen = 30;
  const auto choices = TRY(seeded_choices(device, tokens, config, chosen));
  return read_out(device, *choices, tokens, chosen);
}

// On a shard that has some of the heads. A compressed cache has a window, and sinks.
Floats try_sparse_attention(Device& device, uint64_t tokens, CacheShape shape) {
  constexpr uint64_t window = 180;
  const bool compresses = shape.sparsity.is_compressed;
  const uint64_t size = shape.head_size;
  const uint64_t end = sparse_earlier + tokens;
  shape.kv_heads = compresses ? Range{0, 1} : Range{1, 3};
  shape.positions = end;
  shape.pages = pages_for(end) + 1;
  shape.sparsity = {tested_sparsity.block, tested_sparsity.chosen, compresses};
  shape.most_seen = end + window;
  shape.entry_pages = compresses ? shape.pages : 0;
  const auto cache = TRY(device.make_cache(shape));
  const auto keys = TRY(seeded_buffer(device, end, 3 * size, 78));
  const auto values = TRY(seeded_buffer(device, end, 3 * size, 79));
  device.store(*cache, pages_in_reverse(pages_for(end), end), *keys, *values,
               counting_from(0, end));

  const PageTables tables = pages_in_reverse(pages_for(end), tokens);
  PageTables entry_tables = tables;
  if (compresses) {
    std::vector<uint32_t> places;
    places.reserve(end / shape.sparsity.block);
    for (uint64_t block = 0; block < end / shape.sparsity.block; ++block) {
      places.push_back(static_cast<uint32_t>(shape.first_entry() +
                                             shape.entries().place_of(block, tables.pages.data())));
    }
    device.store(*cache, PageTables::of_one_sequence(places), *values, *values, places);
    device.copy_entry_page(*cache, {std::exchange(entry_tables.pages.front(), 0), 0});
  }
  const auto chosen = TRY(seeded_choices(device, tokens, {{.size = 4}, 2}, shape.sparsity.chosen));
  const auto queries = TRY(seeded_buffer(device, tokens, 6 * size, 80));
  const auto sinks = TRY(seeded_buffer(device, 1, 6, 81));
  const auto out = TRY(device.make_buffer(tokens, 6 * size));
  const float scale = 6 / std::sqrt(static_cast<float>(size));
  device.attend_sparsely(
      *out, *queries,
      compresses ? QueryHeads{{3, 6}, 6, scale, window, sinks.get()} : QueryHeads{{3, 6}, 2, scale},
      *cache, tables, counting_from(sparse_earlier, tokens), {chosen.get(), entry_tables});
  return read_out(device, *out, tokens, 6 * size);
}

}  // namespace

void add_sparse_tests(const SelfTestScope& scope, OperationTests& list) {
  for (const IndexerConfig& config : scope.indexers) {
    const std::string variant = fmt::format("{}x{}{}", config.heads, config.keys.size,
                                            config.weighs_heads() ? "/weighted" : "");
    list.add("choose-blocks", variant, try_choosing, config).own_batches = {1, 18};
  }
  for (CacheShape shape : scope.sparse_caches) {
    for (const CacheType type : scope.caches) {
      shape.type = type;
      list.add(shape.sparsity.is_compressed ? "compressed-attention" : "sparse-attention",
               fmt::format("{}/{}", cache_type_name(type), shape.head_size), try_sparse_attention,
               shape)
          .own_batches = {1, 10};
    }
  }
}

}  // namespace plumb::selftest

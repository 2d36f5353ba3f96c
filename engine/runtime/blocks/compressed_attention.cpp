#include "runtime/blocks/indexer.h"

namespace plumb {
namespace {

using Compressed = CompressedAttentionConfig;

constexpr RopePairs compressed_pairs = RopePairs::trailing_neighbours;
constexpr BlockPart compressor_part = {Compressed::first_of_compressor, Compressed::of_compressor,
                                       compressed_pairs};
constexpr BlockPart indexer_part = {Compressed::first_of_indexer, Compressed::of_indexer,
                                    compressed_pairs};

const Buffer& angles_for(const Compressed& attention, const Step& s) {
  return *(attention.block == 0 && s.pass.sliding_angles ? s.pass.sliding_angles : s.pass.angles);
}

// Each token's key goes into the window. The queries are left at their low rank.
void store_window(const Compressed& attention, const Step& s) {
  Buffer& k = s.scratch(Compressed::keys);
  const Projection projections[] = {
      {s.scratch(Compressed::low_queries), s.matrix(Role::query_down)},
      {k, s.matrix(Role::kv_down)}};
  s.device.project(projections, s.normed());
  s.device.norm_heads(k, {0, 1}, attention.head_size, &s.table(Role::kv_norm),
                      s.config.norm_epsilon, s.tokens());
  s.device.rotate(k, {0, 1}, attention.head_size, compressed_pairs, angles_for(attention, s),
                  s.tokens());
  for (const PageCopy copy : s.batch.sliding.copies) s.device.copy_page(*s.memory->cache, copy);
  s.device.store(*s.memory->cache, s.batch.sliding.tables, k, k, s.positions);
}

// Each entry is stored as if it were a sequence of one page.
void store_entries(const Compressed& attention, const Step& s) {
  for (const PageCopy copy : s.batch.full.copies) s.device.copy_entry_page(*s.memory->cache, copy);
  PageTables tables;
  std::vector<uint32_t> within_pages;
  for (const uint32_t entry :
       pool_blocks(attention.compressor(), Compressed::compressor_roles, compressor_part, s)) {
    const uint64_t place = s.memory->cache_shape.first_entry() + entry;
    const auto row = static_cast<uint32_t>(within_pages.size());
    tables.pages.push_back(static_cast<uint32_t>(place / page_positions));
    tables.runs.push_back({{row, row + 1}, row});
    within_pages.push_back(static_cast<uint32_t>(place % page_positions));
  }
  const Buffer& pooled = s.scratch(compressor_part.first_scratch + PoolConfig::pooled);
  if (!within_pages.empty()) s.device.store(*s.memory->cache, tables, pooled, pooled, within_pages);
}

// q = rope(norm(W norm(low))); out = rope^-1(softmax(q K^T / sqrt(d)) K), projected group by group.
void attend_in_groups(const Compressed& attention, Range groups, const Step& s) {
  Buffer& q = s.scratch(Compressed::queries);
  Buffer& out = s.scratch(Compressed::outputs);
  const uint64_t size = attention.head_size;
  const QueryHeads heads{groups.scaled(attention.heads_per_group()), attention.heads,
                         attention.score_scale, attention.window,
                         attention.sinks ? &s.table(Role::sinks) : nullptr};
  const Input low{s.scratch(Compressed::low_queries),
                  {0, s.tokens()},
                  &s.table(Role::query_down_norm),
                  s.config.norm_epsilon};

  const Projection queries[] = {{q, s.matrix(Role::query)}};
  s.device.project(queries, low);
  s.device.norm_heads(q, heads.heads, size, nullptr, s.config.norm_epsilon, s.tokens());
  s.device.rotate(q, heads.heads, size, compressed_pairs, angles_for(attention, s), s.tokens());
  const PageTables window = s.tables_left(s.batch.sliding.tables);
  if (attention.block == 0) {
    s.device.attend(out, q, heads, *s.memory->cache, window, s.positions);
  } else {
    const PageTables entries = s.tables_left(s.batch.full.tables);
    const Buffer* chosen = leaves_blocks_out(s)
                               ? &choose_blocks(*attention.indexer, indexer_part, low, entries, s)
                               : nullptr;
    s.device.attend_sparsely(out, q, heads, *s.memory->cache, window, s.positions,
                             {chosen, entries});
  }
  s.device.rotate(out, heads.heads, size, RopePairs::trailing_neighbours_back,
                  angles_for(attention, s), s.tokens());
  s.device.project_heads({s.scratch(Compressed::group_outputs),
                          {0, attention.group_rank},
                          out,
                          {0, attention.group_width()},
                          groups,
                          s.tokens()},
                         s.weights->head_matrices.at(Role::output_groups));
}

}  // namespace

Status forward(const CompressedAttentionConfig& attention, Step& s) {
  Buffer& out = s.scratch(Compressed::group_outputs);
  const RowSplit split = attention.by_groups(attention.group_rank);
  const Range groups = s.share.of_mixer().heads_of(split);

  store_window(attention, s);
  if (attention.block != 0) store_entries(attention, s);
  if (attention.indexer) store_index_keys(*attention.indexer, indexer_part, s);
  s.drop_unwanted({&s.scratch(Compressed::low_queries)}, true);
  if (s.tokens() == 0) return {};
  if (!groups.empty()) attend_in_groups(attention, groups, s);
  TRY(s.gather_heads(out, split, Role::attention_output));
  TRY(s.tap(TapPoint::attention, out, attention.groups * attention.group_rank));
  return s.add_projection(Role::attention_output, out);
}

}  // namespace plumb

#include "runtime/blocks/indexer.h"

#include <algorithm>

namespace plumb {

std::vector<uint32_t> block_ends(std::span<const uint32_t> positions, uint64_t block) {
  std::vector<uint32_t> tokens;
  for (uint32_t token = 0; token < positions.size(); ++token) {
    if ((positions[token] + 1) % block == 0) tokens.push_back(token);
  }
  return tokens;
}

// key = rope(norm(the sum over a block of softmax(G norm(x) + bias) * K norm(x)))
std::vector<uint32_t> pool_blocks(const PoolConfig& pool, const PoolConfig::Roles& roles,
                                  const BlockPart& part, const Step& s) {
  Buffer& keys = s.scratch(part.first_scratch + PoolConfig::keys);
  Buffer* gates = s.memory->scratch[part.first_scratch + PoolConfig::gates];
  Buffer& pooled = s.scratch(part.first_scratch + PoolConfig::pooled);

  std::vector<Projection> projections = {{keys, s.matrix(roles.key)}};
  if (pool.is_gated) projections.push_back({*gates, s.matrix(roles.gate)});
  s.device.project(projections, s.normed());
  s.device.pool_keys(pooled,
                     {pool, keys, gates, find_weights(s.weights->tables, roles.position_bias),
                      *s.memory->states[part.state]},
                     s.batch.recurrent, s.positions);
  const std::vector<uint32_t> ends = block_ends(s.positions, pool.block);
  if (ends.empty()) return {};
  s.device.keep_tokens(pooled, ends);
  s.device.norm_heads(pooled, {0, 1}, pool.size, &s.table(roles.norm), s.config.norm_epsilon,
                      ends.size());
  s.device.rotate(pooled, {0, 1}, pool.size, part.pairs, *s.pass.block_angles.at(pool.block),
                  ends.size());

  std::vector<uint32_t> places;
  places.reserve(ends.size());
  for (const uint32_t token : ends) {
    places.push_back(static_cast<uint32_t>(EntryLayout{pool.block}.place_of(
        s.positions[token] / pool.block, s.batch.full.tables.table_of(token))));
  }
  return places;
}

void store_index_keys(const IndexerConfig& indexer, const BlockPart& part, const Step& s) {
  Buffer& index = *s.memory->index;
  const auto slots = static_cast<uint32_t>(s.memory->index_shape.entries().slots());
  for (const PageCopy page : s.batch.full.copies) {
    std::vector<RowCopy> rows(slots);
    for (uint32_t i = 0; i < slots; ++i) rows[i] = {page.from * slots + i, page.to * slots + i};
    s.device.copy_rows(index, index, rows);
  }
  std::vector<RowCopy> fresh;
  for (const uint32_t place : pool_blocks(indexer.keys, IndexerConfig::key_roles, part, s))
    fresh.push_back({static_cast<uint32_t>(fresh.size()), place});
  s.device.copy_rows(index, s.scratch(part.first_scratch + PoolConfig::pooled), fresh);
}

bool leaves_blocks_out(const Step& s) {
  return s.memory->cache_shape.sparsity.leaves_blocks_out(std::ranges::max(s.positions) + 1);
}

// Positive factors of the scores, such as 1 / sqrt(size), change no choice.
const Buffer& choose_blocks(const IndexerConfig& indexer, const BlockPart& part, const Input& input,
                            const PageTables& tables, const Step& s) {
  Buffer& queries = s.scratch(part.first_scratch + IndexerConfig::queries);
  Buffer* weights = s.memory->scratch[part.first_scratch + IndexerConfig::weights];
  Buffer& chosen = s.scratch(part.first_scratch + IndexerConfig::choices);
  const Range heads{0, indexer.heads};

  const Projection of_queries[] = {{queries, s.matrix(Role::index_query)}};
  s.device.project(of_queries, input);
  if (indexer.weighs_heads()) {
    const Projection of_weights[] = {{*weights, s.matrix(Role::index_weights)}};
    s.device.project(of_weights, s.normed());
  } else {
    s.device.norm_heads(queries, heads, indexer.keys.size, &s.table(Role::index_query_norm),
                        s.config.norm_epsilon, s.tokens());
  }
  s.device.rotate(queries, heads, indexer.keys.size, part.pairs, *s.pass.angles, s.tokens());
  s.device.choose_blocks(chosen, {s.memory->index_shape, *s.memory->index, queries, weights},
                         tables, s.positions);
  return chosen;
}

}  // namespace plumb

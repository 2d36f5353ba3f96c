#include "model/blocks/indexer.h"

namespace plumb {

void PoolConfig::declare(const Roles& roles, const Names& names, BlockSpec& spec) const {
  const RowSplit whole = RowSplit::whole(width());
  spec.matrix(roles.key, names.key, spec.d_model, width(), whole);
  if (is_gated) {
    spec.matrix(roles.gate, names.gate, spec.d_model, width(), whole);
    spec.whole(TensorKind::table, roles.position_bias, names.position_bias, width(), block);
  }
  spec.norm(roles.norm, names.norm, size);
  spec.states.push_back(RowSplit::whole(floats_per_state()));
  spec.scratch.insert(spec.scratch.end(), {{width()}, {is_gated ? width() : 0}, {size}});
}

Status IndexerConfig::check(std::string_view file) const {
  if (keys.size <= limits::state_size && heads * keys.size <= widest) return {};
  return failure(Code::limit_exceeded, "the indexer's heads are larger than the limit",
                 {{"file", file}, {"heads", heads}, {"head_size", keys.size}});
}

void IndexerConfig::declare(uint64_t query_columns, BlockSpec& spec) const {
  constexpr std::string_view joined = "self_attn.indexer.index_qk_proj.weight";
  const uint64_t query_width = heads * keys.size;
  spec.matrix(Role::index_query, {"indexer.q_proj.weight", joined}, query_columns, query_width,
              RowSplit::whole(query_width));
  keys.declare(key_roles,
               {{"indexer.k_proj.weight", joined},
                {"indexer_compressor_gate.weight", "attn.indexer.compressor.wgate.weight"},
                {"indexer_compressor_ape.weight", "attn.indexer.compressor.ape"},
                {"indexer.k_norm.weight", "self_attn.indexer.k_layernorm.weight"}},
               spec);
  if (weighs_heads()) {
    spec.matrix(Role::index_weights, {"indexer.proj.weight", "attn.indexer.weights_proj.weight"},
                spec.d_model, heads, RowSplit::whole(heads));
  } else {
    spec.norm(Role::index_query_norm,
              {"indexer.q_norm.weight", "self_attn.indexer.q_layernorm.weight"}, keys.size);
  }
  spec.scratch.insert(spec.scratch.end(), {{query_width}, {weighs_heads() ? heads : 0}, {chosen}});

  KvCacheSpec& cache = spec.kv_cache.value();
  cache.sparsity.block = keys.block;
  cache.sparsity.chosen = chosen;
  cache.index_size = keys.size;
  cache.index_heads = heads;
}

}  // namespace plumb

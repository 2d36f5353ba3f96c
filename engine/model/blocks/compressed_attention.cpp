#include "model/blocks/compressed_attention.h"

namespace plumb {

Status CompressedAttentionConfig::check(std::string_view file) const {
  const Evidence evidence = {{"file", file},
                             {"heads", heads},
                             {"head_size", head_size},
                             {"groups", groups},
                             {"group_rank", group_rank}};
  if (std::max(heads * head_size, groups * group_rank) > limits::width ||
      head_size > limits::state_size)
    return failure(Code::limit_exceeded, "the heads are wider than the limit", evidence);
  if (heads % groups != 0)
    return failure(Code::bad_metadata,
                   "the head count is not a multiple of the output's group count", evidence);
  if (indexer && indexer->keys.block != block)
    return failure(Code::bad_metadata, "the indexer's blocks are not the compressor's", evidence);
  return indexer ? indexer->check(file) : Status();
}

void CompressedAttentionConfig::declare(BlockSpec& spec) const {
  using enum Role;
  // Every shard has the narrow projections whole, and so all of the cache.
  spec.whole(TensorKind::matrix, query_down, {"attn_q_a.weight", "attn.wq_a.weight"}, spec.d_model,
             query_rank);
  spec.norm(query_down_norm, {"attn_q_a_norm.weight", "attn.q_norm.weight"}, query_rank);
  spec.matrix(query, {"attn_q_b.weight", "attn.wq_b.weight"}, query_rank, heads * head_size,
              by_groups(group_width()));
  spec.whole(TensorKind::matrix, kv_down, {"attn_kv.weight", "attn.wkv.weight"}, spec.d_model,
             head_size);
  spec.norm(kv_norm, {"attn_kv_a_norm.weight", "attn.kv_norm.weight"}, head_size);
  if (this->sinks)
    spec.whole(TensorKind::per_head, Role::sinks, {"attn_sinks.weight", "attn.attn_sink"}, 1,
               heads);
  spec.matrix(output_groups, {"attn_output_a.weight", "attn.wo_a.weight"}, group_width(),
              groups * group_rank, by_groups(group_rank))
      .is_per_head = true;
  spec.to_residual(attention_output, {"attn_output_b.weight", "attn.wo_b.weight"},
                   groups * group_rank);

  spec.kv_cache = {.kv_heads = RowSplit::heads(groups, head_size, groups),
                   .window = window,
                   .values_in_keys = head_size,
                   .readers = heads_per_group(),
                   .sparsity = {.block = block, .is_compressed = block != 0}};
  spec.scratch = {
      {query_rank}, {heads * head_size}, {head_size}, {heads * head_size}, {groups * group_rank}};
  spec.gathered = {{groups * group_rank}};
  if (block == 0) return;
  compressor().declare(compressor_roles,
                       {{"attn_compressor_kv.weight", "attn.compressor.wkv.weight"},
                        {"attn_compressor_gate.weight", "attn.compressor.wgate.weight"},
                        {"attn_compressor_ape.weight", "attn.compressor.ape"},
                        {"attn_compressor_norm.weight", "attn.compressor.norm.weight"}},
                       spec);
  if (indexer) indexer->declare(query_rank, spec);
}

}  // namespace plumb

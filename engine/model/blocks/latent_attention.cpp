#include "model/blocks/latent_attention.h"

#include <algorithm>

namespace plumb {

Status LatentAttentionConfig::check(std::string_view file) const {
  const Evidence evidence = {{"file", file},           {"heads", heads},
                             {"kv_rank", kv_rank},     {"head_size", query_size()},
                             {"rope_size", rope_size}, {"value_size", value_size}};
  if (heads * std::max({query_size(), key_size(), value_size}) > limits::width)
    return failure(Code::limit_exceeded, "the heads together are wider than the limit", evidence);
  if (plain_size == 0 || rope_size % 2 != 0) {
    return failure(Code::bad_metadata,
                   "a head does not have a plain part and an even part for rope", evidence);
  }
  return {};
}

void LatentAttentionConfig::declare(BlockSpec& block) const {
  using enum Role;
  // Every shard has the two narrow projections whole, which saves an all-gather.
  const auto narrowing = [&](Role role, BlockSpec::Names names, uint64_t rows) {
    block.matrix(role, names, block.d_model, rows, RowSplit::whole(rows));
    block.bias();
  };
  if (query_rank != 0) {
    narrowing(query_down, {"attn_q_a.weight", "self_attn.q_a_proj.weight"}, query_rank);
    block.norm(query_down_norm, {"attn_q_a_norm.weight", "self_attn.q_a_layernorm.weight"},
               query_rank);
    block.matrix(query, {"attn_q_b.weight", "self_attn.q_b_proj.weight"}, query_rank,
                 heads * query_size(), by_heads(query_size()));
  } else {
    block.matrix(query, {"attn_q.weight", "self_attn.q_proj.weight"}, block.d_model,
                 heads * query_size(), by_heads(query_size()));
  }
  narrowing(kv_down, {"attn_kv_a_mqa.weight", "self_attn.kv_a_proj_with_mqa.weight"}, key_size());
  block.norm(kv_norm, {"attn_kv_a_norm.weight", "self_attn.kv_a_layernorm.weight"}, kv_rank);
  const auto per_head = [&](Role role, BlockSpec::Names names, uint64_t columns, uint64_t rows) {
    TensorSpec& spec = block.matrix(role, names, columns, heads * rows, by_heads(rows));
    spec.is_per_head = true;
    spec.gguf.last_axis = spec.hugging_face.last_axis = heads;
  };
  // Checkpoints have the two in kv_b_proj, which their reader splits.
  per_head(key_up, {"attn_k_b.weight", "self_attn.k_b_proj.weight"}, plain_size, kv_rank);
  per_head(value_up, {"attn_v_b.weight", "self_attn.v_b_proj.weight"}, kv_rank, value_size);
  block.to_residual(attention_output, {"attn_output.weight", "self_attn.o_proj.weight"},
                    heads * value_size);
  block.bias();

  block.kv_cache = {RowSplit::heads(heads, key_size(), heads), 0, kv_rank};
  block.scratch = {{query_rank},         {heads * query_size()}, {key_size()},
                   {heads * key_size()}, {heads * kv_rank},      {heads * value_size}};
  block.gathered = {{heads * value_size}};
}

}  // namespace plumb

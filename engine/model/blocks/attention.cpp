#include "model/blocks/attention.h"

namespace plumb {

Status AttentionConfig::check(std::string_view file) const {
  const Evidence evidence = {
      {"file", file}, {"heads", heads}, {"kv_heads", kv_heads}, {"head_size", head_size}};
  if (query_width() > limits::width) {
    return failure(Code::limit_exceeded, "the heads together are wider than the limit", evidence);
  }
  if (heads % kv_heads != 0) {
    return failure(Code::bad_metadata, "the head count is not a multiple of the KV head count",
                   evidence);
  }
  if (head_size == 0 || head_size % 2 != 0) {
    return failure(Code::bad_metadata, "the head size is not a positive even number", evidence);
  }
  return indexer ? indexer->check(file) : Status();
}

void AttentionConfig::declare(BlockSpec& block) const {
  const uint64_t d_model = block.d_model;
  const auto of_query_heads = [&](Role role) {
    block
        .matrix(role, {"attn_q.weight", "self_attn.q_proj.weight"}, d_model, query_width(),
                query_split())
        .interleaved_heads = output_gate ? heads : 0;
    block.bias(requires_biases);
  };
  of_query_heads(Role::query);
  if (output_gate) of_query_heads(Role::attention_gate);
  const auto of_kv_heads = [&](Role role, BlockSpec::Names names) {
    block.matrix(role, names, d_model, kv_width(), kv_split());
    block.bias(requires_biases);
  };
  if (!kv_owner) of_kv_heads(Role::key, {"attn_k.weight", "self_attn.k_proj.weight"});
  if (!kv_owner && !values_are_keys)
    of_kv_heads(Role::value, {"attn_v.weight", "self_attn.v_proj.weight"});
  if (head_norms)
    block.norm(Role::query_norm, {"attn_q_norm.weight", "self_attn.q_norm.weight"}, head_size);
  if (head_norms && !kv_owner)
    block.norm(Role::key_norm, {"attn_k_norm.weight", "self_attn.k_norm.weight"}, head_size);
  if (sinks)
    block.whole(TensorKind::per_head, Role::sinks, {"attn_sinks.weight", "self_attn.sinks"}, 1,
                heads);
  block.to_residual(Role::attention_output, {"attn_output.weight", "self_attn.o_proj.weight"},
                    query_width());
  block.bias();

  block.kv_cache = {kv_split(), window, 0, kv_owner};
  block.scratch = {{query_width()},
                   {kv_width()},
                   {kv_width()},
                   {query_width()},
                   {output_gate ? query_width() : 0}};
  block.gathered = {{query_width()}};
  if (indexer) indexer->declare(d_model, block);
}

}  // namespace plumb
